"""Gradients between two windows on one storage, of which only the geometry is known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rushlight._base import layout
from rushlight._base.dtypes import HALVES
from rushlight._base.formats import contiguous_format
from rushlight._base.layout import Shape
from rushlight._dispatch.flipping import Flip, flip_of
from rushlight._tensor import Tensor

_SMALLEST_PIECE = 8192  # elements: fewer are added sooner through an index than by a launch of their own


class Window(NamedTuple):
    """Where a tensor lies in its storage."""

    shape: Shape
    strides: Shape
    offset: int
    split: bool
    """Whether the tensor is complex but the window counts real numbers, with a last dimension for the two parts."""
    flip: Flip | None = None


def windows(base: Tensor, view: Tensor) -> tuple[Window, Window]:
    """The windows of two tensors on one storage, in the same unit."""

    def window(tensor: Tensor) -> Window:
        spec, flip = tensor._spec, flip_of(tensor._storage)
        if spec.dtype.is_complex and base._spec.dtype is not view._spec.dtype:
            return Window(
                (*spec.shape, 2), (*(2 * stride for stride in spec.strides), 1), 2 * tensor._offset, True, flip
            )
        return Window(spec.shape, spec.strides, tensor._offset, False, flip)

    return window(base), window(view)


def window_backward(grad: Tensor, needed: Sequence[object], base: Window, view: Window) -> tuple[Tensor | None, ...]:
    """The gradient of a base, from that of any view of its storage."""
    canvas = _Canvas(grad, base, view)
    canvas.paint(view, grad)
    return (canvas.share_of(base),)


def overwrite_backward(grad: Tensor, needed: Sequence[object], base: Window, view: Window) -> tuple[Tensor | None, ...]:
    """The gradients of a base's old values, and of the new ones that were written through a view."""
    canvas = _Canvas(grad, base, view)
    canvas.paint(base, grad)
    written = canvas.share_of(view).clone()
    if not needed[0]:
        return None, written
    canvas.part(view).zero_()
    return canvas.share_of(base), written


def _division(shape: Shape, strides: Shape) -> tuple[int, int] | None:
    """A dimension and a length that cut an overlapping window into large pieces, none of which overlaps itself."""
    for dim, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        for length in sorted({other // stride for other in strides if stride}, reverse=True):
            piece = (*shape[:dim], length, *shape[dim + 1 :])
            if length < size and math.prod(piece) >= _SMALLEST_PIECE and layout.is_disjoint(piece, strides):
                return dim, length
    return None


class _Canvas:
    """A flat gradient for the stretch of storage that some windows cover."""

    def __init__(self, like: Tensor, *windows: Window) -> None:
        self._start = min(window.offset for window in windows)
        stop = max(window.offset + layout.span(window.shape, window.strides) for window in windows)
        dtype = like.dtype.to_real() if any(window.split for window in windows) else like.dtype
        self._flat = like.new_zeros(stop - self._start, dtype=dtype)

    def part(self, window: Window, flat: Tensor | None = None) -> Tensor:
        flat = self._flat if flat is None else flat
        return flat.as_strided(window.shape, window.strides, window.offset - self._start)

    def paint(self, window: Window, grad: Tensor) -> None:
        """Put a window's gradient on a blank canvas. Elements that share an address add up."""
        grad = grad._flipped(window.flip)
        self._spread(self._flat, window, grad.resolve_conj()._view_as_real() if window.split else grad)

    def share_of(self, window: Window) -> Tensor:
        """A window's gradient. Elements that share an address share its gradient evenly."""
        grad = self.part(window)
        if not layout.is_disjoint(window.shape, window.strides):
            counts = grad.new_zeros(self._flat.shape)
            self._spread(counts, window, grad.new_ones(()).expand(window.shape))
            grad = grad / self.part(window, counts)
        grad = grad.clone(memory_format=contiguous_format)._view_as_complex() if window.split else grad
        return grad._flipped(window.flip)

    def _spread(self, flat: Tensor, window: Window, values: Tensor) -> None:
        window = window._replace(shape=layout.unexpanded(window.shape, window.strides))
        values = values.sum_to_size(window.shape)
        if layout.is_disjoint(window.shape, window.strides):
            self.part(window, flat).copy_(values)
        elif flat.dtype not in HALVES and (division := _division(window.shape, window.strides)):
            dim, length = division
            for start in range(0, window.shape[dim], length):
                some = values.narrow(dim, start, min(length, window.shape[dim] - start))
                piece = window._replace(shape=some._spec.shape, offset=window.offset + start * window.strides[dim])
                self.part(piece, flat).add_(some)
        else:
            addresses = self.part(window, flat._positions(0))
            flat.index_put_((addresses,), values, accumulate=True)
