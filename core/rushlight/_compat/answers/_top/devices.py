"""Finding the namespace of a device."""

from __future__ import annotations

from types import ModuleType

import rushlight as torch
from rushlight.plugin._device import DeviceLike

__all__ = ["get_device_module"]


def get_device_module(device: DeviceLike | None = None) -> ModuleType:
    """That of a device's type, such as `cuda`; by default the accelerator's, or without one the CPU's."""
    kind = torch.device((torch.accelerator.current_accelerator() or "cpu") if device is None else device).type
    if not isinstance(module := getattr(torch, kind, None), ModuleType):
        raise RuntimeError(f"Device '{kind}' does not have a corresponding module registered as 'torch.{kind}'.")
    return module
