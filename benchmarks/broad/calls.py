"""The ways in which a row calls the library that this process has selected."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import operands
from operands import n, r
from results import leaves

torch = operands.library
nn = torch.nn
F = nn.functional

Call = Callable[[], Any]
Row = Callable[[], Call]
"""Prepares the operands, and returns the call to time."""


def infer(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    if isinstance(function, nn.Module):
        function.eval()
    return torch.no_grad()(lambda: function(*args, **kwargs))


def grad(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    """Forward, then backward from the first result to the parameters and the positional floating operands."""
    inputs = [x.requires_grad_() for x in args if torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())]
    inputs += function.parameters() if isinstance(function, nn.Module) else []
    sample = next(leaves(function(*args, **kwargs)))
    seed = r(*sample.shape).to(sample.dtype) if sample.ndim else torch.ones_like(sample)

    def call() -> Any:
        result = next(leaves(function(*args, **kwargs)))
        return result, torch.autograd.grad(result, inputs, seed)

    return call


def first(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    """For results of which only the first is unique."""
    return lambda: function(*args, **kwargs)[0]


def drawn(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    """For random results, of which only the mean and the deviation are compared."""
    call = partial(function, *args, **kwargs)
    call.random = True
    return call


def repeat(count: int, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
    return lambda: [function(*args, **kwargs) for _ in range(n(count))][-1]


def forward_and_back(name: str, make: Callable[..., Call]) -> dict[str, Row]:
    """Two rows from `make(how)`, in which `how` is `infer` and then `grad`."""
    return {name: lambda: make(infer), f"{name} +grad": lambda: make(grad)}
