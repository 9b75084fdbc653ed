"""How many threads the CPU's kernels use."""

from __future__ import annotations

from rushlight._define import function
from rushlight._define.arguments import as_int
from rushlight.plugin._device import CPU


@function
def get_num_threads() -> int:
    """How many threads an op on the CPU may use."""
    return CPU._backend.get_num_threads()


@function
def set_num_threads(n: int, /) -> None:
    """Limit how many threads an op on the CPU may use. Results do not depend on it."""
    if as_int(n) < 1:
        raise RuntimeError(f"set_num_threads expects a positive integer, but got {n}")
    CPU._backend.set_num_threads(as_int(n))
