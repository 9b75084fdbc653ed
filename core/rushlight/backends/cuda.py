"""Switches for CUDA. The attention kernel is chosen by the backend, whatever these say."""

from __future__ import annotations

import functools
from types import SimpleNamespace

from rushlight.plugin import _registry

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

matmul = SimpleNamespace(
    allow_tf32=False,
    fp32_precision="none",
    allow_fp16_reduced_precision_reduction=True,
    allow_bf16_reduced_precision_reduction=True,
)

_attention = {"flash": True, "math": True, "mem_efficient": True}

enable_flash_sdp, enable_math_sdp, enable_mem_efficient_sdp = (
    functools.partial(_attention.__setitem__, each) for each in _attention
)
flash_sdp_enabled, math_sdp_enabled, mem_efficient_sdp_enabled = (
    functools.partial(_attention.get, each) for each in _attention
)


def is_built() -> bool:
    """Whether a backend for CUDA is installed, be there a GPU or not."""
    return "cuda" in _registry.device_types()
