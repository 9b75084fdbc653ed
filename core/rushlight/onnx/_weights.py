"""The named tensors of a model, and the arrays that stand for tensors in a file."""

from __future__ import annotations

from collections import defaultdict
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from rushlight._base import layout
from rushlight._dispatch.array import Array, Storage, wrap
from rushlight._dispatch.transfer import to_host
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.plugin._call import contiguous_spec


def whole(storage: Storage) -> Array:
    """All of its elements, as a vector."""
    spec = storage.spec
    return wrap(Array, storage, contiguous_spec(spec.device, spec.dtype, (spec.numel,)))


def real_array(tensor: Array) -> NDArray[Any]:
    """A row-major copy on the host. The parts of complex numbers make one more axis."""
    array = np.asarray(to_host(tensor), order="C")
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


class Weights:
    """The parameters and buffers, under their names in `state_dict`. One that has several names keeps its first."""

    def __init__(self, model: object) -> None:
        named = [*model.named_parameters(), *model.named_buffers()] if isinstance(model, Module) else []
        self.tensors: dict[str, Tensor] = {}
        self._within: dict[Storage, list[str]] = defaultdict(list)
        self._arrays: dict[str, NDArray[Any]] = {}
        self._elements: WeakKeyDictionary[Storage, NDArray[Any]] = WeakKeyDictionary()
        for name, tensor in named:
            if layout.is_dense(tensor._spec.shape, tensor._spec.strides):
                self.tensors[name] = tensor
                self._within[tensor._storage.root].append(name)

    def holding(self, storage: Storage, start: int, stop: int) -> str | None:
        """The name of one that has a range of a storage's elements."""
        for name in self._within.get(storage.root, ()):
            tensor = self.tensors[name]
            if (
                tensor._spec.dtype is storage.spec.dtype
                and 0 <= start - tensor._offset <= tensor.numel() - stop + start
            ):
                return name
        return None

    def is_outdated(self, name: str, latest: Tensor) -> bool:
        """Whether one has been replaced by a tensor of its shape, with other values."""
        old = self.tensors.get(name, latest)
        return (
            old is not latest and old.shape == latest.shape and not np.array_equal(self.array(name), real_array(latest))
        )

    def array(self, name: str) -> NDArray[Any]:
        """The values of one."""
        if name not in self._arrays:
            self._arrays[name] = real_array(self.tensors[name])
        return self._arrays[name]

    def elements(self, storage: Storage) -> NDArray[Any]:
        """Those of a storage that has no name, in one copy for all trials."""
        if storage not in self._elements:
            self._elements[storage] = real_array(whole(storage)).reshape(-1)
        return self._elements[storage]
