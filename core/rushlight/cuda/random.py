"""The default generator of each GPU."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._runtime import generator as _generator
from rushlight._runtime.gpus import cuda_device
from rushlight._tensor import Tensor
from rushlight.cuda._devices import _type, device_count, is_available
from rushlight.plugin._device import DeviceLike

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

manual_seed_all = _type.manual_seed_all


def _default_generator(device: DeviceLike = "cuda") -> _generator.Generator:
    return _generator.generator_of(cuda_device(device))


def manual_seed(seed: int) -> None:
    """Seed the current device's generator. Without a GPU, nothing happens."""
    if is_available():
        _default_generator().manual_seed(int(seed))


def seed() -> None:
    """`manual_seed`, unpredictably."""
    manual_seed(_generator.entropy())


def seed_all() -> None:
    """`manual_seed_all`, unpredictably."""
    manual_seed_all(_generator.entropy())


def initial_seed() -> int:
    """The seed of the current device's generator."""
    return _default_generator().initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The state of a device's generator, as bytes on the host."""
    return _default_generator(device).get_state()


def get_rng_state_all() -> list[Tensor]:
    """The state of each device's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Resume a device's generator from what `get_rng_state` returned. Without a GPU, nothing happens."""
    if is_available():
        _default_generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Resume the generators from what `get_rng_state_all` returned."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
