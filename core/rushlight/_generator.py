"""The state from which samplers draw."""

from __future__ import annotations

from rushlight.plugin._device import CPU, Device, DeviceLike, resolve

_UNSEEDED = 67280421310721  # what PyTorch reports for a new Generator


class Generator:
    """A stream of random numbers."""

    __module__ = "rushlight"

    def __init__(self, device: DeviceLike = CPU) -> None:
        self.device: Device = resolve(device)
        self.manual_seed(_UNSEEDED)

    def manual_seed(self, seed: int) -> Generator:
        """Start the stream that belongs to a seed."""
        self._seed = seed % 2**64
        return self

    def initial_seed(self) -> int:
        """The seed from which the stream started."""
        return self._seed


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Seed the default generators, and return the host's."""
    return default_generator.manual_seed(int(seed))
