"""`tensor[index]` and `tensor[index] = value`. Integers, slices, None and the ellipsis make a view."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._arguments import as_int
from rushlight._define import method, view_of
from rushlight._ops.copying import copy_, fill_, pass_through
from rushlight._ops.slices import selected, sliced
from rushlight._ops.views import unsqueeze
from rushlight._tensor import Tensor


@method
def __getitem__(input: Tensor, index: Any) -> Tensor:
    if type(index) is int and input._spec.shape:
        return selected(input, 0, index)
    view = _basic(input, index if type(index) is tuple else (index,))
    return view_of(input, input._spec, 0, "AliasBackward0", pass_through) if view is input else view


@method
def __setitem__(input: Tensor, index: Any, value: Any) -> None:
    view = __getitem__(input, index)
    (copy_ if isinstance(value, Tensor) else fill_)(view, value)


@method
def __iter__(input: Tensor) -> Iterator[Tensor]:
    if not input._spec.shape:
        raise TypeError("iteration over a 0-d tensor")
    return iter(input.unbind(0))


def _basic(view: Tensor, items: Sequence[Any]) -> Tensor:
    consumed = sum(item is not None and item is not Ellipsis for item in items)
    if consumed > (rank := len(view._spec.shape)):
        raise IndexError(f"too many indices for tensor of dimension {rank}")
    dim = 0
    for item in items:
        if item is None:
            view, dim = unsqueeze(view, dim), dim + 1
        elif item is Ellipsis:
            dim += rank - consumed
        elif type(item) is slice:
            start, stop, step = item.indices(view._spec.shape[dim])
            if step < 0:
                raise ValueError("step must be greater than zero")
            view, dim = sliced(view, dim, start, len(range(start, stop, step)), step), dim + 1
        else:
            view = selected(view, dim, as_int(item))
    return view
