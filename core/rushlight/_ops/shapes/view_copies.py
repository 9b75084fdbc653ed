"""The `*_copy` functions: a contiguous copy of what a view op returns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._base.dtypes import DType
from rushlight._base.formats import contiguous_format
from rushlight._define import function, named
from rushlight._define.arguments import as_int
from rushlight._ops.memory.copying import clone
from rushlight._ops.shapes import diagonals, reinterpreting, slices, views
from rushlight._tensor import Tensor


def _copied(view: Tensor) -> Tensor:
    copy = clone(view, memory_format=contiguous_format)
    return copy if view._grad_fn is None else named(f"{type(view._grad_fn).__name__}_copy", copy)


def _copying(view: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(view)
    def copying(*arguments: Any, **keywords: Any) -> Any:
        result = view(*arguments, **keywords)
        return tuple(map(_copied, result)) if isinstance(result, tuple) else _copied(result)

    name = view.__name__.removeprefix("_")
    copying.__name__, copying.__doc__ = f"{name}_copy", f"`{name}`, as a contiguous copy in place of each view."
    return copying


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    dim = slices.dim_of("slice", input, dim, IndexError)
    if as_int(step) <= 0:
        raise RuntimeError(f"slice step must be positive, but is {step}")
    chosen = range(input._spec.shape[dim])[start:end:step]
    return slices.sliced(input, dim, chosen.start, len(chosen), chosen.step if len(chosen) > 1 else 1)


def _view(input: Tensor, *size: Any, dtype: DType | None = None) -> Tensor:
    return views.view(input.contiguous(), *size, dtype=dtype)


for _definition in (
    diagonals.diagonal,
    reinterpreting.view_as_complex,
    reinterpreting.view_as_real,
    slices.select,
    slices.split,
    slices.split_with_sizes,
    slices.unbind,
    views.as_strided,
    views.permute,
    views.squeeze,
    views.t,
    views.transpose,
    views.unfold,
    views.unsqueeze,
    _view,
    views.expand,
    _slice,
):
    function(out=True)(_copying(_definition))


@function(out=True)
def alias_copy(input: Tensor) -> Tensor:
    """A contiguous copy."""
    return named("AliasBackward0_copy", clone(input, memory_format=contiguous_format))


@function(out=True)
def detach_copy(input: Tensor) -> Tensor:
    """A contiguous copy without history."""
    return clone(input.detach(), memory_format=contiguous_format)
