"""Presents tensors to MPI, which takes one contiguous stretch of host memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._base.dtypes import DType, bfloat16, float16, float32
from rushlight._dispatch.transfer import HostArray, host_view
from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor
from rushlight.plugin._device import CPU, Device


def checked_tensors(name: str, *tensors: object) -> None:
    """Refuse anything but tensors of one dtype."""
    dtypes = set()
    for each in tensors:
        if not isinstance(each, Tensor):
            raise TypeError(f"Invalid function argument: {name} expected a Tensor, but got {type(each).__name__}")
        dtypes.add(str(each.dtype))
    if len(dtypes) > 1:
        raise ValueError(f"Invalid usage of tensors with different dtypes: {name} got {' and '.join(sorted(dtypes))}")


def checked_list(name: str, tensors: object, length: int, position: int, own: Tensor) -> list[Tensor]:
    """A list with a tensor for each rank, of which the one at `position` is the counterpart of `own`."""
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"Invalid function argument: {name} expected a list of tensors, not {type(tensors).__name__}")
    checked_tensors(name, own, *tensors)
    if len(tensors) != length:
        raise RuntimeError(f"{name}: invalid tensor list (expected length {length}, got {len(tensors)})")
    if tensors[position].numel() != own.numel():
        shapes = f"expected {list(own.shape)}, got {list(tensors[position].shape)}"
        raise RuntimeError(f"{name}: invalid tensor size at index {position} ({shapes})")
    return list(tensors)


def checked_multiple(name: str, whole: Tensor, part: Tensor, ranks: int) -> None:
    """Refuse a tensor that is not one `part` for each rank."""
    checked_tensors(name, whole, part)
    if whole.numel() != part.numel() * ranks:
        raise RuntimeError(
            f"{name}: invalid tensor size: {list(whole.shape)} does not hold {ranks} tensors of {list(part.shape)}"
        )


def contents(tensor: Tensor) -> str:
    """What the ranks must agree on about a tensor."""
    return f"{tensor.numel()} x {tensor.dtype}"


def summing_dtype(dtype: DType) -> DType:
    """What a reduction runs in. MPI has no half types, and they would round at every rank."""
    return float32 if dtype in (float16, bfloat16) else dtype


def flat_buffer(like: Sequence[Tensor], dtype: DType, device: Device) -> tuple[Tensor, list[Tensor]]:
    """Uninitialised room for some tensors, end to end: as a whole, and as a view in the shape of each."""
    sizes = [each.numel() for each in like]
    flat = empty(sum(sizes), dtype=dtype, device=device)
    return flat, [part.view(each.shape) for part, each in zip(flat.split(sizes), like, strict=True)]


def host_buffer(like: Sequence[Tensor], dtype: DType) -> tuple[HostArray, list[Tensor]]:
    """`flat_buffer` on the host, with the whole as an array."""
    flat, parts = flat_buffer(like, dtype, CPU)
    array = host_view(flat)
    assert array is not None
    return array, parts


class Staged:
    """The elements of some tensors, in row-major order. A single contiguous host tensor is used where it lies."""

    def __init__(self, tensors: Sequence[Tensor], dtype: DType | None = None, *, load: bool = True) -> None:
        """With `load=False` the tensors' present values are not needed."""
        self._tensors, first = tensors, tensors[0]
        self._parts: list[Tensor] = []
        dtype = dtype or first.dtype
        direct = len(tensors) == 1 and dtype is first.dtype and first.is_contiguous() and first._storage.writable
        if direct and (view := host_view(first)) is not None:
            self.array = view.reshape(-1)
            return
        self.array, self._parts = host_buffer(tensors, dtype)
        for part, tensor in zip(self._parts, tensors, strict=True) if load else ():
            part.copy_(tensor.detach())

    @property
    def raw(self) -> HostArray:
        """As bytes, in which any dtype can travel."""
        return self.array.view(np.uint8)

    @property
    def sizes(self) -> list[int]:
        """How many of those bytes each tensor has."""
        return [each.numel() * self.array.itemsize for each in self._tensors]

    def apart_from(self, other: Staged) -> Staged:
        """Itself, moved if it overlaps the other: MPI forbids that of what it sends and what it receives."""
        if np.may_share_memory(self.array, other.array):
            self.array = self.array.copy()
        return self

    def store(self) -> Sequence[Tensor]:
        """Put what has arrived into the tensors, unseen by autograd as MPI's own writes are, and return them."""
        for part, tensor in zip(self._parts, self._tensors, strict=False):
            tensor.data.copy_(part)
        return self._tensors
