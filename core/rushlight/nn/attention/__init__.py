"""PyTorch's choice between attention kernels. Here a device has one, so the choice changes no result."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence

from rushlight.backends.cuda import sdp_kernel

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's implementations of `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


_SWITCHES = {
    "math": SDPBackend.MATH,
    "flash": SDPBackend.FLASH_ATTENTION,
    "mem_efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


@contextlib.contextmanager
def sdpa_kernel(backends: Sequence[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[None]:
    """Inside the block, `backends.cuda` reports only the given implementations as enabled."""
    chosen = backends if isinstance(backends, (list, tuple)) else [backends]
    if not all(isinstance(each, SDPBackend) for each in chosen):
        raise AssertionError(f"Backend must be an instance of SDPBackend or a list of them, but got {backends!r}")
    with sdp_kernel(**{f"enable_{name}": backend in chosen for name, backend in _SWITCHES.items()}):
        yield
