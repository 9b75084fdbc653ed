"""Tensors that several processes see, and how `multiprocessing` sends a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from rushlight._base.dtypes import DType
from rushlight._base.layout import Shape
from rushlight._define import method
from rushlight._dispatch.array import Storage, wrap
from rushlight._ops.pickling import attributes
from rushlight._runtime.shared_memory import Segment, locate, share
from rushlight._tensor import Tensor
from rushlight.plugin._call import contiguous_spec, intern_spec
from rushlight.plugin._device import CPU, resolve

smallest_shared_argument = ContextVar("smallest_shared_argument", default=0)
"""From how many bytes on a tensor that is handed to a new process is shared with it without being asked."""


@method
def share_memory_(input: Tensor) -> Tensor:
    """Move the storage to where other processes can reach it. NumPy arrays over the old memory stay behind."""
    share_tensors([input])
    return input


@method
def is_shared(input: Tensor) -> bool:
    """Whether the storage is where other processes can reach it."""
    return locate(input._storage) is not None


def share_tensors(tensors: Iterable[Tensor]) -> None:
    """Share any number of tensors, at the cost of one open file."""
    share(tensor._storage for tensor in tensors)
    register_reductions()


def register_reductions(cls: type[Tensor] = Tensor) -> None:
    """Teach `multiprocessing` to send a class of tensors and its subclasses."""
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.register(cls, _reduce)
    for subclass in cls.__subclasses__():
        register_reductions(subclass)


def require_sendable(tensor: Tensor) -> None:
    """Refuse a tensor whose history would be lost on the way to another process."""
    if tensor.grad_fn is not None:
        raise RuntimeError(
            "Cowardly refusing to serialize non-leaf tensor which requires_grad: its gradient could not come back "
            "from another process. Send tensor.detach() instead."
        )


def _reduce(tensor: Tensor) -> Any:
    from multiprocessing.context import get_spawning_popen

    require_sendable(tensor)
    storage, spec = tensor._storage, tensor._spec
    size = storage.spec.numel * spec.dtype.itemsize
    if get_spawning_popen() is not None and spec.device is CPU and size >= smallest_shared_argument.get():
        share([storage])
    if not size or (place := locate(storage)) is None:
        return tensor.__reduce_ex__(4)
    memory = (*place, storage.spec.numel, spec.dtype, str(spec.device))
    window = spec.shape, spec.strides, tensor._offset
    return _attached, (type(tensor), memory, window, tensor.requires_grad), attributes(tensor) or None


def _attached(
    cls: type[Tensor], memory: tuple[Segment, int, int, DType, str], window: tuple[Shape, Shape, int], learns: bool
) -> Tensor:
    (segment, start, count, dtype, name), (shape, strides, offset) = memory, window
    device = resolve(name)
    handle = device._backend.adopt(np.frombuffer(segment, dtype.numpy, count, start))
    storage = Storage(handle, contiguous_spec(device, dtype, (count,)), shared=True)
    tensor = wrap(cls, storage, intern_spec(device, dtype, shape, strides), offset)
    tensor.requires_grad = learns
    register_reductions()
    return tensor
