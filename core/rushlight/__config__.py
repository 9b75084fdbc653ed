"""How rushlight is set up on this machine, in words."""

import rushlight as _torch
from rushlight.plugin._device import CPU as _CPU

__all__ = ["parallel_info", "show"]


def show() -> str:
    """The backend that computes on the CPU."""
    return f"rushlight, computing with:\n  - {_CPU._backend.describe()}\n"


def parallel_info() -> str:
    """How many threads it may use."""
    return f"get_num_threads() : {_torch.get_num_threads()}\n"
