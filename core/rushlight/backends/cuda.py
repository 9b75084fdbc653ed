"""Switches for CUDA. The attention kernel is chosen by the backend, whatever these say."""

from __future__ import annotations

import functools

from rushlight._ops.settings import set_float32_matmul_precision
from rushlight._runtime.device_types import DeviceType
from rushlight.plugin._preferences import preferences

__all__ = [
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "is_built",
    "math_sdp_enabled",
    "matmul",
    "mem_efficient_sdp_enabled",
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

_attention = {"flash": True, "math": True, "mem_efficient": True}

enable_flash_sdp, enable_math_sdp, enable_mem_efficient_sdp = (
    functools.partial(_attention.__setitem__, each) for each in _attention
)
flash_sdp_enabled, math_sdp_enabled, mem_efficient_sdp_enabled = (
    functools.partial(_attention.get, each) for each in _attention
)


def is_built() -> bool:
    """Whether CUDA can be used. Nothing is built for it before then."""
    return DeviceType("cuda").is_available()
