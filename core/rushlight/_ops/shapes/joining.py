"""Joins tensors along an existing or a new dimension."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import repeat

from rushlight._autograd.graph import Gradients
from rushlight._base import layout
from rushlight._base.formats import MemoryFormat, contiguous_format, format_strides, suggested_format
from rushlight._base.memo import memoize
from rushlight._base.promotion import promote_types
from rushlight._define import Derivative, function
from rushlight._define.arguments import as_dim, as_int
from rushlight._dispatch.planning import plan_write, same_device
from rushlight._dispatch.replay import Plan, blank
from rushlight._ops.shapes.views import atleast_1d, atleast_2d, atleast_3d
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec

# One of these may be joined to anything, because older programs start a growing tensor as `torch.tensor([])`.
_NOTHING = (0,)

_Joining = tuple[int, Callable[..., Tensor], list[tuple[int, Plan, tuple[int, int]]]]
"""The dimension, what makes the result, and for each input that has elements its position, its copy and its shifts."""

# Longer lists are planned anew, part by part, unless all are alike, so that no cache entry is large.
_MOST_REMEMBERED = 16


@function(aliases="concat concatenate", out=True)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension. Their other sizes must agree, and their dtypes promote."""
    return _join("cat", tensors, dim)


@function(out=True)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    return _join("stack", tensors, dim)


@function(out=True)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dimension 1, or vectors end to end."""
    parts = [atleast_1d(each) for each in tensor_list("hstack", tensors)]
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


@function(aliases="row_stack", out=True)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dimension 0. A vector counts as one row."""
    return cat([atleast_2d(each) for each in tensor_list("vstack", tensors)])


@function(out=True)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dimension 2, after `atleast_3d`."""
    return cat([atleast_3d(each) for each in tensor_list("dstack", tensors)], 2)


@function(out=True)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dimension 1. A vector counts as one column."""
    parts = tensor_list("column_stack", tensors)
    return cat([each if each.ndim > 1 else each.reshape(each.numel(), 1) for each in parts], 1)


def _cat_backward(grad: Tensor, needed: Sequence[object], dim: int, specs: Sequence[Spec]) -> Gradients:
    parts = grad.split_with_sizes([spec.shape[dim] if spec.shape != _NOTHING else 0 for spec in specs], dim)
    return [part.reshape(0) if spec.shape == _NOTHING else part for part, spec in zip(parts, specs, strict=True)]


_CAT = Derivative(
    "CatBackward0", lambda dim, specs, *tensors: cat(tensors, dim), kind="linear", jointly=("*tensors", _cat_backward)
)
_STACK = Derivative(
    "StackBackward0",
    lambda dim, *tensors: stack(tensors, dim),
    kind="linear",
    jointly=("*tensors", lambda grad, needed, dim: grad.unbind(dim)),
)


def tensor_list(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """An argument that must be a tuple or list of at least one tensor."""
    _specs(name, tensors)
    return tensors


def _specs(name: str, tensors: Sequence[Tensor]) -> list[Spec]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{name}(): argument 'tensors' must be tuple of Tensors, not {type(tensors).__name__}")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name}(): expected a non-empty list of Tensors")
    try:
        specs = []
        for each in tensors:  # quicker than a comprehension, for a few
            specs.append(each._spec)
        return specs
    except AttributeError:
        position, stray = next((at, each) for at, each in enumerate(tensors) if not isinstance(each, Tensor))
        raise TypeError(
            f"expected Tensor as element {position} in argument 0, but got {type(stray).__name__}"
        ) from None


def _join(name: str, tensors: Sequence[Tensor], dim: int) -> Tensor:
    specs, stacks = _specs(name, tensors), name == "stack"
    dim, count = dim if type(dim) is int else as_int(dim), len(specs)
    if count > _MOST_REMEMBERED and specs[0].numel and specs.count(specs[0]) == count:
        dim, make, copy, stride = _joining_alike(dim, stacks, specs[0], count)
        result = make(Tensor)
        places = zip(range(0, count * stride, stride), repeat(0))
        deque(map(copy.write_at, places, repeat(result), tensors), maxlen=0)  # a loop that stays in C
    else:
        dim, make, steps = (_remembered if count <= _MOST_REMEMBERED else _joining)(dim, stacks, *specs)
        result = make(Tensor)
        for position, copy, shifts in steps:
            copy.write_at(shifts, result, tensors[position])
    for each in tensors:
        if each._storage.watched:
            return _STACK.record(result, dim, *tensors) if stacks else _CAT.record(result, dim, specs, *tensors)
    return result


def _joining(dim: int, stacks: bool, *specs: Spec) -> _Joining:
    model = next((spec.shape for spec in specs if stacks or spec.shape != _NOTHING), None)
    dim = 0 if model is None else as_dim(dim, len(model) + stacks)
    distinct = list(dict.fromkeys(specs))
    device = same_device(spec.device for spec in distinct)
    dtype = reduce(promote_types, (spec.dtype for spec in distinct))
    shape = _stacked_shape(dim, specs) if stacks else _joined_shape(dim, specs)
    formats = {suggested_format(spec.shape, spec.strides) for spec in distinct}
    strides = _strides(shape, formats.pop() if len(formats) == 1 else contiguous_format, dim if stacks else None)
    part_strides = strides[:dim] + strides[dim + 1 :] if stacks else strides
    copies = {
        spec: plan_write("copy", dtype, intern_spec(device, dtype, spec.shape, part_strides), (spec,))
        for spec in distinct
        if spec.numel
    }
    steps, start = [], 0
    for position, spec in enumerate(specs):
        if spec.numel:
            steps.append((position, copies[spec], (start * strides[dim], 0)))
        start += 1 if stacks else spec.shape[dim] if spec.numel else 0
    return dim, blank(intern_spec(device, dtype, shape, strides)), steps


_remembered = memoize(_joining)


@memoize
def _joining_alike(dim: int, stacks: bool, spec: Spec, count: int) -> tuple[int, Callable[..., Tensor], Plan, int]:
    """For several inputs of one spec: the dimension, what makes the result, their copy, and how far apart they go."""
    dim, make, steps = _joining(dim, stacks, *[spec] * count)
    _, copy, (stride, _) = steps[1]
    return dim, make, copy, stride


def _strides(shape: layout.Shape, format: MemoryFormat, new_dim: int | None) -> layout.Shape:
    """A stack lies in memory as if its parts were joined along the dimension that follows the new one."""
    if new_dim is None:
        return format_strides(shape, format)
    if format is contiguous_format or new_dim == len(shape) - 1:
        return layout.contiguous_strides(shape)
    count, size = shape[new_dim : new_dim + 2]
    strides = format_strides((*shape[:new_dim], count * size, *shape[new_dim + 2 :]), format)
    return (*strides[:new_dim], size * strides[new_dim], *strides[new_dim:])


def _stacked_shape(dim: int, specs: Sequence[Spec]) -> layout.Shape:
    shape = specs[0].shape
    for position, spec in enumerate(specs):
        if spec.shape != shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {list(shape)} at entry 0 and "
                f"{list(spec.shape)} at entry {position}"
            )
    return (*shape[:dim], len(specs), *shape[dim:])


def _joined_shape(dim: int, specs: Sequence[Spec]) -> layout.Shape:
    shapes = [spec.shape for spec in specs]
    distinct = [shape for shape in dict.fromkeys(shapes) if shape != _NOTHING]
    first = distinct[0] if distinct else _NOTHING
    for shape in distinct:
        if not shape:
            raise RuntimeError(f"zero-dimensional tensor (at position {shapes.index(shape)}) cannot be concatenated")
        if len(shape) != len(first):
            raise RuntimeError(f"Tensors must have same number of dimensions: got {len(first)} and {len(shape)}")
        if (shape[:dim], shape[dim + 1 :]) != (first[:dim], first[dim + 1 :]):
            expected, got = next(
                pair for at, pair in enumerate(zip(first, shape, strict=True)) if at != dim and pair[0] != pair[1]
            )
            raise RuntimeError(
                f"Sizes of tensors must match except in dimension {dim}. Expected size {expected} but got size {got} "
                f"for tensor number {shapes.index(shape)} in the list."
            )
    return (*first[:dim], sum([shape[dim] for shape in shapes if shape != _NOTHING]), *first[dim + 1 :])
