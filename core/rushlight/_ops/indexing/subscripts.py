"""Basic indexing: the one view that integers, slices, None and the ellipsis make of a tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from rushlight._base.layout import MAX_DIMS, Shape
from rushlight._base.memo import memoize
from rushlight._define import Derivative, named, view_of
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec

_new = object.__new__

_Cut = int | tuple[int, int]
"""What becomes of a dimension: a length, a length and a step other than 1, or one of the codes below."""

_DROPPED, _INSERTED = -1, -2

# A lone element never takes its step, which may be of any size. Beyond this, its stride is left as it was.
_LONGEST_IDLE_STRIDE = 2**40


def row(input: Tensor, index: int) -> Tensor:
    """`input[index]`."""
    spec, size, stride = _row_geometry(input._spec)
    if not -size <= index < size or input._storage.watched:
        return subscripted(input, (index,))  # type: ignore[return-value]
    # view_of(), written out here and below: the call would add a third.
    view = _new(Tensor)
    view._storage = input._storage
    view._spec = spec
    view._offset = input._offset + index % size * stride
    view._base = input if (base := input._base) is None else base
    return view


def _first_dimension(spec: Spec) -> tuple[Spec, int, int]:
    return (_cut(spec, _DROPPED)[0], spec.shape[0], spec.strides[0]) if spec.shape else (spec, 0, 0)


_row_geometry = memoize(_first_dimension)


def rows(input: Tensor, index: slice) -> Tensor:
    """`input[index]`."""
    spec = input._spec
    if index.step is not None or not spec.shape or input._storage.watched:
        return named("SliceBackward0", subscripted(input, (index,)))  # type: ignore[arg-type]
    start, stop, _ = index.indices(spec.shape[0])
    view = _new(Tensor)
    view._storage = input._storage
    view._spec = _geometry(spec, stop - start if stop > start else 0)[0]
    view._offset = input._offset + start * spec.strides[0]
    view._base = input if (base := input._base) is None else base
    return view


def subscripted(input: Tensor, items: Sequence[Any]) -> Tensor | None:
    """The view, or None unless every item is a plain int, a slice, None or the ellipsis."""
    spec = input._spec
    shape, strides = spec.shape, spec.strides
    rank, dim, shift = len(shape), 0, 0
    cuts: list[_Cut] = []
    starts: list[int] = []
    for item in items:
        kind = type(item)
        if kind is slice and dim < rank:
            start, stop, step = item.indices(shape[dim])
            if step == 1:
                cuts.append(stop - start if stop > start else 0)
            elif step > 0:
                cuts.append((len(range(start, stop, step)), step))
            else:
                raise ValueError(f"step must be greater than zero, but got {step}. Use flip() to reverse a tensor.")
        elif kind is int and dim < rank:
            start = item + shape[dim] if item < 0 else item
            if not 0 <= start < shape[dim]:
                _count_dims(items, rank)
                raise IndexError(f"index {item} is out of bounds for dimension {dim} with size {shape[dim]}")
            cuts.append(_DROPPED)
        elif item is None:
            cuts.append(_INSERTED)
            continue
        elif item is Ellipsis:
            if (count := _count_dims(items, rank)) is None:
                return None
            skipped = shape[dim : dim + rank - count]
            cuts += skipped
            starts += [0] * len(skipped)
            dim += len(skipped)
            continue
        elif kind is slice or kind is int:
            raise too_many_indices(rank)
        else:
            return None
        starts.append(start)
        shift += start * strides[dim]
        dim += 1
    spec, name = _geometry(spec, *cuts)
    if input._storage.watched:
        return view_of(input, spec, shift, _SUBSCRIPT, cuts, starts, name=name)
    view = _new(Tensor)
    view._storage = input._storage
    view._spec = spec
    view._offset = input._offset + shift
    view._base = input if (base := input._base) is None else base
    return view


def too_many_indices(rank: int) -> IndexError:
    """The error for a subscript that names more dimensions than there are."""
    hint = "" if rank else ": invalid index of a 0-dim tensor. Use `tensor.item()` to get its number"
    return IndexError(f"too many indices for tensor of dimension {rank}{hint}")


def check_length(items: Sequence[Any], rank: int) -> None:
    """Refuse more items than it takes to name every dimension, and to add as many as there can be."""
    if len(items) > rank + MAX_DIMS + 1:
        raise too_many_indices(rank)


def _count_dims(items: Sequence[Any], rank: int) -> int | None:
    """How many dimensions the items name, or None if they are not all basic."""
    check_length(items, rank)
    count = 0
    for item in items:
        if type(item) is int or type(item) is slice:
            count += 1
        elif item is not None and item is not Ellipsis:
            return None
    if count > rank:
        raise too_many_indices(rank)
    return count


def _cut(spec: Spec, *cuts: _Cut) -> tuple[Spec, str]:
    """The view's spec, and the name of its node: that of the last item that does anything."""
    if len(cuts) == len(spec.shape) and cuts != spec.shape:
        for cut in cuts:
            if type(cut) is not int or cut < 0:
                break
        else:  # a length for every dimension
            return intern_spec(spec.device, spec.dtype, cuts, spec.strides), "SliceBackward0"  # type: ignore[arg-type]
    shape, strides, dim, name = [], [], 0, "AliasBackward0"
    for cut in cuts:
        if cut == _INSERTED:
            shape.append(1)
            strides.append(spec.shape[dim] * spec.strides[dim] if dim < len(spec.shape) else 1)
            name = "UnsqueezeBackward0"
            continue
        if cut == _DROPPED:
            name = "SelectBackward0"
        else:
            length, step = cut if isinstance(cut, tuple) else (cut, 1)
            stride = spec.strides[dim] * step
            shape.append(length)
            strides.append(stride if length > 1 or stride <= _LONGEST_IDLE_STRIDE else spec.strides[dim])
            name = name if cut == spec.shape[dim] else "SliceBackward0"
        dim += 1
    return intern_spec(spec.device, spec.dtype, (*shape, *spec.shape[dim:]), (*strides, *spec.strides[dim:])), name


_geometry = memoize(_cut)


def _backward(grad: Tensor, input_shape: Shape, cuts: list[_Cut], starts: list[int]) -> Tensor:
    if grad._spec.numel == math.prod(input_shape):
        return grad.reshape(input_shape)
    whole = grad.new_zeros(input_shape)
    view, name = _geometry(whole._spec, *cuts)
    shift = sum(map(operator.mul, starts, whole._spec.strides))
    view_of(whole, view, shift, _SUBSCRIPT, cuts, starts, name=name).copy_(grad)
    return whole


_SUBSCRIPT = Derivative("", "input cuts starts", input=_backward)
