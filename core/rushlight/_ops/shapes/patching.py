"""Copies of a tensor in which one view holds other values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._base import layout
from rushlight._define import named, op
from rushlight._define.arguments import as_dim
from rushlight._ops.shapes.views import as_strided
from rushlight._tensor import Tensor


def _patched(name: str, input: Tensor, src: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    result = input.clone()
    _overwrite(view(result), src)
    return named(name, result)


def _overwrite(window: Tensor, src: Tensor) -> None:
    if window._spec.shape != src._spec.shape:
        raise RuntimeError(
            f"expected src to have a size equal to the slice of self. src size = {list(src._spec.shape)}, slice size "
            f"= {list(window._spec.shape)}"
        )
    window.copy_(src)


@op
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at one position along a dimension."""
    return _patched("SelectScatterBackward0", input, src, lambda copy: copy.select(dim, index))


@op(out="lossless")
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` at a slice of positions along a dimension."""
    if step <= 0:
        raise RuntimeError(f"slice step must be positive, but got {step}")
    subscript = (*[slice(None)] * as_dim(dim, input.dim()), slice(start, end, step))
    return _patched("SliceScatterBackward0", input, src, lambda copy: copy[subscript])


@op
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    return _patched("DiagonalScatterBackward0", input, src, lambda copy: copy.diagonal(offset, dim1, dim2))


@op
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy with `src` in the part of the storage that `as_strided` would show."""
    spec = input._spec
    if layout.is_expanded(spec.shape, spec.strides):
        input = input.clone()
        spec = input._spec
    # The window may reach any of the storage, so all of that is copied, with the input in its place.
    storage = as_strided(input.detach(), (input._storage.spec.numel,), (1,), 0).clone()
    own = as_strided(storage, spec.shape, spec.strides, input._offset).copy_(input)
    _overwrite(as_strided(own, size, stride, storage_offset), src)
    return named("AsStridedScatterBackward0", own.clone())
