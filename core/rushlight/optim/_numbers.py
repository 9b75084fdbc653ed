"""The numbers that an optimiser keeps in tensors, such as its count of steps, read without a download."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import rushlight as torch
from rushlight._dispatch.array import Storage
from rushlight._dispatch.transfer import read_element
from rushlight._tensor import Tensor

_known: WeakKeyDictionary[Storage, dict[int, tuple[int, Any]]] = WeakKeyDictionary()
"""For an offset in a storage, the version at which the element was last seen, and its value then."""


def number(value: float) -> Tensor:
    """A number of the state, as checkpoints hold it: on the host."""
    dtype = torch.float64 if torch.get_default_dtype() is torch.float64 else torch.float32
    return assign(torch.empty((), dtype=dtype, device="cpu"), value)


def assign(tensor: Tensor, value: float) -> Tensor:
    """Write to a tensor of one element."""
    _remember(tensor.fill_(value), tensor._spec.dtype.numpy.type(value).item())
    return tensor


def plain(value: Any) -> Any:
    """A tensor of one element as a Python number, also in a tuple. It is read only if someone may have changed it."""
    if not (isinstance(value, Tensor) and value._spec.numel == 1):
        return tuple(map(plain, value)) if type(value) is tuple else value
    storage = value._storage
    version, element = _known.get(storage, {}).get(value._offset, (None, None))
    if version != storage.version or storage.shared:
        _remember(value, element := read_element(value))
    return element


def _remember(tensor: Tensor, element: Any) -> None:
    _known.setdefault(tensor._storage, {})[tensor._offset] = tensor._storage.version, element
