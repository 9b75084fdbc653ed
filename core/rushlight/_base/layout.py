"""Arithmetic on shapes and strides: pure functions on tuples. Strides count elements and are never negative."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

Shape = tuple[int, ...]

MAX_DIMS = 64
MAX_SIZE = 2**63 - 1


def check_rank(rank: int) -> None:
    """Refuse too many dimensions. Arithmetic on sizes takes quadratic time, so this comes before any."""
    if rank > MAX_DIMS:
        raise RuntimeError(f"a tensor has at most {MAX_DIMS} dimensions, but this one would have {rank}")


def check_shape(shape: Shape) -> int:
    """The number of elements. Refuses a shape that is negative, has too many dimensions, or overflows int64."""
    if len(shape) > MAX_DIMS:
        check_rank(len(shape))
    count = 1
    for size in shape:
        if size < 0:
            raise RuntimeError(f"Trying to create tensor with negative dimension {size}: {list(shape)}")
        count *= size
    if (count or math.prod(filter(None, shape))) > MAX_SIZE:
        raise RuntimeError(f"Storage size calculation overflowed with sizes={list(shape)}")
    return count


def contiguous_strides(shape: Shape) -> Shape:
    """Row-major strides."""
    if len(shape) < 3:
        return (shape[1] or 1, 1) if len(shape) == 2 else (1,) * len(shape)
    check_rank(len(shape))
    strides: Shape = ()
    step = 1
    for size in shape[::-1]:
        strides = (step,) + strides  # noqa: RUF005 (unpacking is slower)
        step *= size or 1
    return strides


def strides_in_order(shape: Shape, order: Sequence[int]) -> Shape:
    """Strides without gaps, whose dimensions lie in memory in `order`, outermost first."""
    check_rank(len(shape))
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = step
        step *= shape[dim] or 1
    return tuple(strides)


def is_contiguous(shape: Shape, strides: Shape) -> bool:
    """Whether the elements lie in row-major order without gaps."""
    step, dim = 1, len(shape)
    while dim:
        dim -= 1
        if strides[dim] != step and shape[dim] != 1:
            return 0 in shape
        step *= shape[dim]
    return True


def is_descending(strides: Shape) -> bool:
    """Whether each stride is smaller than the one before, and none is 0."""
    inner = 0
    for stride in strides[::-1]:
        if stride <= inner:
            return False
        inner = stride
    return True


def span(shape: Shape, strides: Shape) -> int:
    """How many elements of storage lie from the first element to the last, both included."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def is_disjoint(shape: Shape, strides: Shape) -> bool:
    """Whether no two elements share an address. Rare interleaved layouts get a cautious False."""
    reach = 0
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 in shape
        reach += (size - 1) * stride
    return True


def is_dense(shape: Shape, strides: Shape) -> bool:
    """Whether the layout is a permutation of a contiguous one."""
    return span(shape, strides) == math.prod(shape) and is_disjoint(shape, strides)


def is_expanded(shape: Shape, strides: Shape) -> bool:
    """Whether some dimension repeats one element."""
    return 0 not in shape and any(size > 1 and stride == 0 for size, stride in zip(shape, strides, strict=True))


def unexpanded(shape: Shape, strides: Shape) -> Shape:
    """The shape with every repeating dimension cut down to its one element."""
    return tuple(size if stride else min(size, 1) for size, stride in zip(shape, strides, strict=True))


def memory_order(shape: Shape, layouts: Sequence[Shape]) -> list[int]:
    """The order of dimensions, outermost first, that follows the given strides.

    Earlier layouts have priority. A zero stride has no opinion, and without opinions the order is row-major.
    """

    def belongs_outside(dim: int, other: int) -> bool | None:
        for strides in layouts:
            if strides[dim] and strides[other]:
                if strides[dim] != strides[other]:
                    return strides[dim] > strides[other]
                if shape[dim] > shape[other]:
                    return True
        return None

    # An insertion sort, because the relation is partial: a dimension may pass those that have no opinion.
    order = list(range(len(shape)))
    for start in reversed(order[:-1]):
        position = start
        for inner in range(start + 1, len(order)):
            verdict = belongs_outside(order[inner], order[position])
            if verdict:
                order[position], order[inner] = order[inner], order[position]
                position = inner
            elif verdict is not None:
                break
    return order


def preserved_strides(shape: Shape, strides: Shape) -> Shape:
    """Strides for a copy that keeps the order of the dimensions in memory, but no gap and no overlap."""
    return strides if is_dense(shape, strides) else strides_in_order(shape, memory_order(shape, [strides]))


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    """The shape to which all of the shapes broadcast."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
            continue
        rank = max(len(result), len(shape))
        left, right = (1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape
        for dim in reversed(range(rank)):
            if left[dim] != right[dim] and 1 not in (left[dim], right[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({left[dim]}) must match the size of tensor b ({right[dim]}) "
                    f"at non-singleton dimension {dim}"
                )
        result = tuple(b if a == 1 else a for a, b in zip(left, right, strict=True))
    return result


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` can be expanded to `target`."""
    extra = len(target) - len(shape)
    return extra >= 0 and all(size in (1, wanted) for size, wanted in zip(shape, target[extra:], strict=True))


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides that show a layout as `target`, a shape to which it broadcasts."""
    extra = len(target) - len(shape)
    kept = zip(shape, strides, target[extra:], strict=True)
    return (0,) * extra + tuple(stride if size == wanted else 0 for size, stride, wanted in kept)


def view_strides(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same elements, in the same order, as `target`; None if that takes a copy."""
    if 0 in shape:
        return strides if target == shape else contiguous_strides(target)
    runs = coalesce(shape, strides)
    left, step = runs.pop() if runs else (1, strides[-1] if strides else 1)
    result = []
    for size in reversed(target):
        if left == 1 and size > 1:
            left, step = runs.pop()
        if left % size:
            return None
        result.append(step)
        left, step = left // size, step * size
    return tuple(reversed(result))


def coalesce(shape: Shape, strides: Shape) -> list[tuple[int, int]]:
    """The fewest (size, stride) pairs that walk the same elements in the same order."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            size *= runs.pop()[0]
        runs.append((size, stride))
    return runs


def wrap_dim(dim: int, rank: int) -> int:
    """A dimension, counted from the front. A 0-dim tensor accepts 0 and -1."""
    rank = rank or 1
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def moved_last(values: Shape, dim: int) -> Shape:
    """Sizes or strides with entry `dim` moved to the end."""
    return (*values[:dim], *values[dim + 1 :], values[dim])
