"""Switches for CUDA. The attention kernel is chosen by the backend, whatever these say."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

from rushlight._ops.settings import set_float32_matmul_precision
from rushlight._runtime.device_types import DeviceType
from rushlight.plugin._preferences import preferences

__all__ = [
    "cudnn_sdp_enabled",
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "is_built",
    "math_sdp_enabled",
    "matmul",
    "mem_efficient_sdp_enabled",
    "sdp_kernel",
]


class _Matmul:
    """`allow_tf32` and `fp32_precision` are other spellings of `set_float32_matmul_precision`."""

    # Kept, to no effect: half types are always summed in float32.
    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True

    @property
    def allow_tf32(self) -> bool:
        return preferences.tf32

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if preferences.tf32 else "none"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "none", "tf32"):
            raise RuntimeError(f"Unknown precision: {precision!r} is not one of 'ieee', 'none' or 'tf32'")
        self.allow_tf32 = precision == "tf32"


matmul = _Matmul()

_attention = {"flash": True, "math": True, "mem_efficient": True, "cudnn": True}

enable_flash_sdp, enable_math_sdp, enable_mem_efficient_sdp, enable_cudnn_sdp = (
    functools.partial(_attention.__setitem__, each) for each in _attention
)
flash_sdp_enabled, math_sdp_enabled, mem_efficient_sdp_enabled, cudnn_sdp_enabled = (
    functools.partial(_attention.get, each) for each in _attention
)


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Inside the block, these are the attention kernels that are reported as enabled."""
    before = dict(_attention)
    _attention.update(flash=enable_flash, math=enable_math, mem_efficient=enable_mem_efficient, cudnn=enable_cudnn)
    try:
        yield
    finally:
        _attention.update(before)


def is_built() -> bool:
    """Whether CUDA can be used. Nothing is built for it before then."""
    return DeviceType("cuda").is_available()
