"""The `__torch_function__` protocol, for functions that users write."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight._define.interception import DECLINED, ask_overrides, overriding

__all__ = [
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
]


def is_tensor_like(inp: object) -> bool:
    """Whether an object is a tensor, or has a `__torch_function__` by which it can stand for one."""
    return hasattr(type(inp), "__torch_function__")


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of the values overrides ops."""
    return bool(overriding(relevant_args))


def has_torch_function_variadic(*values: Any) -> bool:
    """Whether any of the values overrides ops."""
    return bool(overriding(values))


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Leave the call `public_api(*args, **kwargs)` to those of `relevant_args` that override ops."""
    if (result := ask_overrides(public_api, args, kwargs, relevant_args)) is DECLINED:
        raise TypeError(f"no argument of {public_api.__name__}() implements __torch_function__")
    return result
