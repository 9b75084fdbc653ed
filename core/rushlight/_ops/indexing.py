"""`tensor[index]` and `tensor[index] = value`: sorts a subscript into a view, and tensors that index that view."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rushlight import _layout
from rushlight._arguments import fitting
from rushlight._define import method
from rushlight._dispatch.transfer import read_element
from rushlight._dtypes import INTEGERS, bool_, int64, uint8
from rushlight._ops.advanced import MASKS, Indices, assign, indexed
from rushlight._ops.copying import copy_, fill_
from rushlight._ops.data import tensor
from rushlight._ops.slices import selected
from rushlight._ops.subscripts import subscripted, too_many_indices
from rushlight._promotion import as_number
from rushlight._tensor import Operand, Tensor
from rushlight.plugin._device import CPU

_WHOLE = slice(None)

# A list as long as this is an index, whatever it holds.
_LONGEST_SUBSCRIPT = 32


@method
def __getitem__(input: Tensor, index: Any) -> Tensor:
    if type(index) is int and input._spec.shape:
        return selected(input, 0, index)
    items = index if type(index) is tuple else (index,)
    if (view := subscripted(input, items)) is not None:
        return view
    view, indices = _sorted(input, _items(index))
    return indexed(view, indices) if indices else view


@method
def __setitem__(input: Tensor, index: Any, value: Any) -> None:
    if not isinstance(value, Tensor):
        if (number := as_number(value)) is None:
            raise TypeError(f"can't assign a {type(value).__name__} to a tensor; make a tensor of it first")
        value = fitting(number, input._spec.dtype)
    if index is False:
        return
    view = subscripted(input, index if type(index) is tuple else (None if index is True else index,))
    if view is None:
        view, indices = _sorted(input, _items(index))
        if indices:
            assign(view, indices, _without_leading_ones(value))
            return
    if not isinstance(value, Tensor):
        fill_(view, value)
        return
    if (shape := view._spec.shape) != value._spec.shape:
        value = _without_leading_ones(value)
        if not value._spec.shape:
            fill_(view, value)
            return
        if not _layout.broadcasts_to(value._spec.shape, shape):
            value.expand(shape)  # raises, saying where
    copy_(view, value)


@method
def __delitem__(input: Tensor, index: Any) -> None:
    raise TypeError("Tensor does not support deleting items")


@method
def __iter__(input: Tensor) -> Iterator[Tensor]:
    if not input._spec.shape:
        raise TypeError("iteration over a 0-d tensor")
    return iter(input.unbind(0))


def _without_leading_ones(value: Operand) -> Operand:
    if not isinstance(value, Tensor) or (shape := value._spec.shape)[:1] != (1,):
        return value
    return value.view(shape[next((dim for dim, size in enumerate(shape) if size != 1), len(shape)) :])


def _items(index: Any) -> Sequence[Any]:
    """The items of a subscript. A short list that holds more than numbers stands for a tuple."""
    if isinstance(index, tuple):
        return index
    if isinstance(index, Sequence) and not isinstance(index, str) and len(index) < _LONGEST_SUBSCRIPT:
        for item in index:
            if item is None or item is Ellipsis or isinstance(item, (Tensor, slice, Sequence, np.ndarray)):
                return index
    return (index,)


def _sorted(input: Tensor, items: Sequence[Any]) -> tuple[Tensor, Indices]:
    """The view that the basic items make, and what indexes it. Unlike in NumPy, an integer is always basic."""
    items = [item if item is None or item is Ellipsis or type(item) in (int, slice) else _item(item) for item in items]
    rank = len(input._spec.shape)
    if (unnamed := rank - sum(map(_dims_named, items))) < 0:
        raise too_many_indices(rank)
    basic: list[Any] = []
    indices: list[Tensor | None] = []
    for item in items:
        if isinstance(item, Tensor):
            basic += [_WHOLE] * _dims_named(item) or [None]
            indices.append(item if item._spec.shape else item.view(1))
        elif item is Ellipsis:
            basic += [_WHOLE] * unnamed
            indices += [None] * unnamed
            unnamed = 0
        else:
            basic.append(item)
            indices += [] if type(item) is int else [None]
    while indices and indices[-1] is None:
        indices.pop()
    view = input if indices and all(item is _WHOLE for item in basic) else subscripted(input, basic)
    assert view is not None
    return view, indices


def _dims_named(item: Any) -> int:
    if isinstance(item, Tensor) and item._spec.dtype in MASKS:
        return len(item._spec.shape)
    return item is not None and item is not Ellipsis


def _item(item: Any) -> int | Tensor:
    """What is not a plain basic item, as an int or a tensor."""
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return operator.index(item)
    if isinstance(item, (bool, np.ndarray, Sequence)) and not isinstance(item, str):
        item = _from_data(item)
    if not isinstance(item, Tensor):
        raise IndexError(
            "only integers, slices (`:`), ellipsis (`...`), None and long or byte Variables are valid indices (got "
            f"{type(item).__name__})"
        )
    spec = item._spec
    if not spec.shape and spec.dtype in INTEGERS and spec.dtype is not uint8:
        return int(read_element(item))
    return item


def _from_data(data: Any) -> Tensor:
    index = tensor(data, device=CPU)
    return index if index._spec.dtype in (bool_, uint8) else tensor(data, dtype=int64, device=CPU)
