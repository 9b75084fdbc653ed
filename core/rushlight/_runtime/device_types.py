"""The functions that the namespace of every type of device has, such as `cpu`, `mps` and `xpu`."""

from __future__ import annotations

from rushlight._dispatch import quarantine
from rushlight._runtime.generator import seed_devices
from rushlight.plugin import _registry
from rushlight.plugin._device import DeviceLike, resolve


class DeviceType:
    """A namespace's functions, as methods. A type of device is available if a working plugin claims it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def device_count(self) -> int:
        """How many such devices can be used."""
        try:
            return _registry.backend_class(self._name).device_count()
        except _registry.PluginError:
            return 0

    def is_available(self) -> bool:
        """Whether such a device can be used. If not, `rushlight devices` says why."""
        return self.device_count() > 0

    def manual_seed_all(self, seed: int) -> None:
        """Seed the generator of every such device, if there is any."""
        seed_devices(int(seed), self._name)

    def synchronize(self, device: DeviceLike | None = None) -> None:
        """Wait for all work on a device."""
        quarantine.synchronize(resolve(self._name if device is None else device))

    def empty_cache(self) -> None:
        """Give the memory that the current device keeps for reuse back to the system."""
        if self.is_available():
            resolve(self._name)._backend.empty_cache()
