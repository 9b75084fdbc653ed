"""Tensors from whatever holds data, sharing its memory where they can; and NumPy's view of a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._base.dtypes import DType
from rushlight._base.promotion import get_default_dtype
from rushlight._define import function, method
from rushlight._define.arguments import as_dtype, as_int
from rushlight._dispatch.transfer import HostArray
from rushlight._ops.creation.data import tensor
from rushlight._ops.memory.cuda_arrays import from_cuda_array
from rushlight._ops.memory.dlpack import from_dlpack
from rushlight._ops.memory.exchange import from_numpy, numpy
from rushlight._ops.memory.storages import StorageView, flat_tensor
from rushlight._tensor import Tensor
from rushlight.plugin._device import CPU, DeviceLike, resolve


@function
def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """A tensor of the data, which shares the memory and history of a tensor or NumPy array if nothing has to change."""
    if isinstance(data, Tensor):
        return data if device is None and dtype is None else data.to(device, dtype)
    if isinstance(data, np.ndarray):
        try:
            adopted, target = from_numpy(data), resolve(device)
            return adopted if target is CPU and dtype is None else adopted.to(target, dtype)
        except (TypeError, ValueError):  # a dtype or layout that no tensor has, which a copy may mend
            pass
    elif type(data) is not list and (shared := from_cuda_array(data)) is not None:
        return shared.to(device, dtype)
    return tensor(data, dtype=dtype, device=device)


@function
def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor of a tensor, storage, array, DLPack producer, buffer or sequence. `copy` demands or forbids a copy."""
    if isinstance(obj, Tensor):
        shared = obj
    elif isinstance(obj, StorageView):
        aligned = obj if copy is False else obj._aligned()
        shared = flat_tensor(aligned._storage, obj._dtype if dtype is None else as_dtype(dtype))
    elif isinstance(obj, np.ndarray):
        shared = from_numpy(obj)
    elif hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
        shared = from_dlpack(obj)
    elif (on_gpu := from_cuda_array(obj)) is not None:
        shared = on_gpu
    elif not isinstance(obj, np.generic) and _is_buffer(obj):
        shared = frombuffer(obj, dtype=dtype or get_default_dtype())
    elif copy is False:
        raise RuntimeError(f"can't alias an object of type {type(obj).__name__} into a tensor, as copy=False demands")
    else:
        return tensor(obj, dtype=dtype, device=device, requires_grad=bool(requires_grad))
    result = shared.to(device, dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise RuntimeError(f"can't alias {shared.dtype} on '{shared.device}' as {result.dtype} on '{result.device}'")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def _is_buffer(obj: Any) -> bool:
    try:
        memoryview(obj)
    except TypeError:
        return False
    return True


@function
def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector over `count` elements, by default all, of a Python buffer, from `offset` bytes on."""
    return from_numpy(np.frombuffer(buffer, as_dtype(dtype).numpy, as_int(count), as_int(offset))).requires_grad_(
        requires_grad
    )


@method
def __array__(input: Tensor, dtype: Any = None, copy: bool | None = None) -> HostArray:
    return np.array(numpy(input), dtype, copy=copy)


@method
def __array_wrap__(input: Tensor, array: HostArray, context: Any = None, return_scalar: bool = False) -> Tensor:
    return as_tensor(np.asarray(array), device=input._spec.device)
