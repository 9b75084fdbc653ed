"""The generators' states, for libraries that recompute by themselves."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._runtime.generator import generator_of
from rushlight._tensor import Tensor
from rushlight.plugin._device import Device, resolve
from rushlight.utils.checkpoint import _devices

__all__ = ["get_device_states", "set_device_states"]


def get_device_states(*args: object) -> tuple[list[int], list[Tensor]]:
    """The indices of the accelerators that hold the tensors among the arguments, and their generators' states."""
    devices = [each for each in _devices(args) if each.type not in ("cpu", "meta")]
    return [each.index or 0 for each in devices], [generator_of(each).get_state() for each in devices]


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restore what `get_device_states` gave."""
    for index, state in zip(devices, states, strict=True):
        generator_of(resolve(Device(device_type or "cuda", index))).set_state(state)
