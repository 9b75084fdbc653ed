"""The CUDA devices, for whichever backend claims `cuda`. Without one, they are simply not available."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight import _dtypes, _generator
from rushlight._device_types import DeviceType as _DeviceType
from rushlight._dispatch.array import OutOfMemoryError
from rushlight._exports import lazy_members as _lazy_members
from rushlight._ops.legacy import tensor_type as _tensor_type
from rushlight._tensor import Tensor as _Tensor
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
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "seed",
    "seed_all",
    "set_device",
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

_type = _DeviceType("cuda")
device_count, is_available, synchronize = _type.device_count, _type.is_available, _type.synchronize
empty_cache, manual_seed_all = _type.empty_cache, _type.manual_seed_all

__getattr__ = _lazy_members(
    __name__,
    missing="""CUDAGraph Event Stream current_stream default_stream device get_device_capability get_device_properties
    graph mem_get_info memory_summary reset_max_memory_allocated reset_peak_memory_stats stream""",
)


def _backend(device: Any = None) -> _Backend[Any]:
    return _resolve("cuda" if device is None else device)._backend


def current_device() -> int:
    """The index of the device that `cuda` stands for."""
    return _resolve("cuda").index or 0


def set_device(device: Any) -> None:
    """Choose the device that `cuda` stands for. A negative index leaves it."""
    if not (type(device) is int and device < 0) and _resolve(device) is not _resolve("cuda"):
        raise NotImplementedError("torch.cuda.set_device cannot change the current device; name it, as in 'cuda:1'")


def is_initialized() -> bool:
    """Whether a CUDA device is ready, as it is whenever one is available."""
    return is_available()


def get_device_name(device: Any = None) -> str:
    """The name of a GPU."""
    return _backend(device).describe()


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current device has bfloat16."""
    return is_available() and _dtypes.bfloat16 in _backend().dtypes


def memory_allocated(device: Any = None) -> int:
    """The bytes that live tensors hold on a device."""
    stats = _backend(device).memory_stats() if is_available() else None
    return stats.allocated if stats else 0


def memory_reserved(device: Any = None) -> int:
    """The bytes that live tensors and the cache hold on a device."""
    stats = _backend(device).memory_stats() if is_available() else None
    return stats.reserved if stats else 0


def max_memory_allocated(device: Any = None) -> int:
    """The most bytes that live tensors have held on a device. That is known only without a GPU."""
    if is_available():
        raise NotImplementedError("torch.cuda.max_memory_allocated is not supported by rushlight")
    return 0


max_memory_reserved = max_memory_allocated


def _default_generator(device: Any = "cuda") -> _generator.Generator:
    return _generator.generator_of(_resolve(device))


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
