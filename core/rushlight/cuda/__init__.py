"""The CUDA devices, for whichever backend claims `cuda`. Without one, they are simply not available."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight import _dtypes, _generator
from rushlight._dispatch.array import OutOfMemoryError
from rushlight._ops.legacy import tensor_type as _tensor_type
from rushlight._tensor import Tensor as _Tensor
from rushlight.plugin import _registry
from rushlight.plugin._backend import Backend as _Backend
from rushlight.plugin._device import resolve as _resolve

__all__ = [
    "OutOfMemoryError",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_name",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "memory_allocated",
    "memory_reserved",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]

BoolTensor = _tensor_type(_dtypes.bool_, "cuda")
ByteTensor = _tensor_type(_dtypes.uint8, "cuda")
CharTensor = _tensor_type(_dtypes.int8, "cuda")
ShortTensor = _tensor_type(_dtypes.int16, "cuda")
IntTensor = _tensor_type(_dtypes.int32, "cuda")
LongTensor = _tensor_type(_dtypes.int64, "cuda")
HalfTensor = _tensor_type(_dtypes.float16, "cuda")
BFloat16Tensor = _tensor_type(_dtypes.bfloat16, "cuda")
FloatTensor = _tensor_type(_dtypes.float32, "cuda")
DoubleTensor = _tensor_type(_dtypes.float64, "cuda")


def _backend(device: Any = None) -> _Backend[Any]:
    return _resolve("cuda" if device is None else device)._backend


def device_count() -> int:
    """How many CUDA devices can be used."""
    try:
        return _registry.backend_class("cuda").device_count()
    except _registry.PluginError:
        return 0


def is_available() -> bool:
    """Whether a CUDA device can be used. If not, `rushlight devices` says why."""
    return device_count() > 0


def current_device() -> int:
    """The index of the device that `cuda` stands for."""
    return _resolve("cuda").index or 0


def get_device_name(device: Any = None) -> str:
    """The name of a GPU."""
    return _backend(device).describe()


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device has bfloat16."""
    return is_available() and _dtypes.bfloat16 in _backend().dtypes


def synchronize(device: Any = None) -> None:
    """Wait for all work on a device."""
    _backend(device).synchronize()


def empty_cache() -> None:
    """Give the memory that the current device keeps for reuse back to the system."""
    if is_available():
        _backend().empty_cache()


def memory_allocated(device: Any = None) -> int:
    """The bytes that live tensors hold on a device."""
    stats = _backend(device).memory_stats() if is_available() else None
    return stats.allocated if stats else 0


def memory_reserved(device: Any = None) -> int:
    """The bytes that live tensors and the cache hold on a device."""
    stats = _backend(device).memory_stats() if is_available() else None
    return stats.reserved if stats else 0


def _default_generator(device: Any = "cuda") -> _generator.Generator:
    return _generator.generator_of(_resolve(device))


def manual_seed(seed: int) -> None:
    """Seed the current device's generator. Without a GPU, nothing happens."""
    if is_available():
        _default_generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed the generator of every CUDA device, if there is any."""
    _generator.seed_devices(int(seed), "cuda")


def seed() -> None:
    """`manual_seed`, unpredictably."""
    manual_seed(_generator.entropy())


def seed_all() -> None:
    """`manual_seed_all`, unpredictably."""
    manual_seed_all(_generator.entropy())


def initial_seed() -> int:
    """The seed of the current device's generator."""
    return _default_generator().initial_seed()


def get_rng_state(device: Any = "cuda") -> _Tensor:
    """The state of a device's generator, as bytes on the host."""
    return _default_generator(device).get_state()


def get_rng_state_all() -> list[_Tensor]:
    """The state of each device's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state(new_state: _Tensor, device: Any = "cuda") -> None:
    """Resume a device's generator from what `get_rng_state` returned. Without a GPU, nothing happens."""
    if is_available():
        _default_generator(device).set_state(new_state)


def set_rng_state_all(new_states: Iterable[_Tensor]) -> None:
    """Resume the generators from what `get_rng_state_all` returned."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
