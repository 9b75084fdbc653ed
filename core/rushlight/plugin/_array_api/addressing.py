"""Strided windows, and scattered writes, on flat arrays. The standard has a function for neither."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._base import layout
from rushlight.plugin._array_api.kernels import Array, Namespace, add
from rushlight.plugin._call import Spec

# Rewriting this many elements costs about as much as the calls that it would take to skip them.
_WORTH_SKIPPING = 1024


def addresses(xp: Namespace, like: Array, dims: Iterable[tuple[int, int]], offset: int) -> Array:
    """Where each element of a layout of (size, stride) pairs lies. A dimension that repeats has the size 1."""
    options = {"dtype": like.dtype, "device": like.device}
    result = xp.asarray(offset, **options)
    for size, stride in dims:
        result = result[..., None]
        if size > 1 and stride:
            result = result + xp.arange(0, size * stride, stride, **options)
    return result


class Window:
    """Reads and writes the elements of a spec in the order of memory, at a cost in proportion to their number."""

    def __init__(self, xp: Namespace, spec: Spec, zero: Array) -> None:
        """`zero` is any array with the device and dtype of indices."""
        self._xp, self._zero, self._shape = xp, zero, spec.shape
        distinct = layout.unexpanded(spec.shape, spec.strides)
        moving = [dim for dim, size in enumerate(distinct) if size > 1]
        by_stride = iter(sorted(moving, key=lambda dim: -spec.strides[dim]))
        self._order = tuple(next(by_stride) if size > 1 else dim for dim, size in enumerate(distinct))
        self._permuted = self._order != tuple(range(len(distinct)))
        self._inverse = tuple(map(self._order.index, range(len(distinct))))
        self._stored = tuple(distinct[dim] for dim in self._order)
        self._runs = layout.coalesce(self._stored, tuple(spec.strides[dim] for dim in self._order)) or [(1, 1)]

    def key(self, offset: int) -> slice | Array:
        """A slice of the storage if one will do, and otherwise a flat array of indices."""
        if len(self._runs) > 1:
            return self._xp.reshape(addresses(self._xp, self._zero, self._runs, offset), (-1,))
        [(size, stride)] = self._runs
        return slice(offset, offset + (size - 1) * stride + 1, stride)

    def read(self, flat: Array, offset: int) -> Array:
        """The elements in the spec's shape. They may share the storage's memory."""
        xp, key = self._xp, self.key(offset)
        # A step that would change nothing is skipped, since a library may copy, or compile, for each.
        values = xp.take(flat, key) if not isinstance(key, slice) else flat if covers(key, flat) else flat[key]
        if len(self._stored) != 1:
            values = xp.reshape(values, self._stored)
        if self._permuted:
            values = xp.permute_dims(values, self._inverse)
        return values if values.shape == self._shape else xp.broadcast_to(values, self._shape)

    def flatten(self, values: Array) -> Array:
        """Values of the spec's shape, in the order of `key`."""
        if self._permuted:
            values = self._xp.permute_dims(values, self._order)
        return values if values.ndim == 1 else self._xp.reshape(values, (-1,))


def covers(key: slice | Array, flat: Array) -> bool:
    """Whether a key is the slice of all the elements."""
    return isinstance(key, slice) and len(range(flat.shape[0])[key]) == flat.shape[0]


def sort_by_index(xp: Namespace, index: Array, values: Array) -> tuple[Array, Array]:
    """Both arrays, in ascending order of the indices."""
    order = xp.argsort(index)
    return xp.take(index, order), xp.take(values, order)


def totals(xp: Namespace, index: Array, values: Array) -> Array:
    """For each of some ascending indices, the sum of all the values that have that index."""
    # A scan by doubling, which stops at each change of index. Differences of one running total would cancel.
    reach = 1
    while reach < index.shape[0] and xp.any(same := index[reach:] == index[:-reach]):
        later = values[reach:]
        values = xp.concat([values[:reach], xp.where(same, add(xp, later, values[:-reach]), later)])
        reach *= 2
    return xp.take(values, xp.searchsorted(index, index, side="right") - 1)


def scatter_by_slices(xp: Namespace, flat: Array, index: Array, values: Array) -> None:
    """`flat[index] = values` for ascending indices, by rewriting the stretches in which they lie close together."""
    count, start, stop = index.shape[0], int(index[0]), int(index[-1]) + 1
    if stop - start > _WORTH_SKIPPING * count:
        for half in slice(count // 2), slice(count // 2, count):
            scatter_by_slices(xp, flat, index[half], values[half])
        return
    stretch = xp.arange(start, stop, dtype=index.dtype, device=index.device)
    nearest = xp.searchsorted(index, stretch)
    flat[start:stop] = xp.where(xp.take(index, nearest) == stretch, xp.take(values, nearest), flat[start:stop])
