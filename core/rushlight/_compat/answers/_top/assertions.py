"""The assertions that PyTorch's compiler can see through. Here they only assert."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._tensor import Tensor

__all__ = """_assert _assert_async _check _check_index _check_is_size _check_not_implemented _check_tensor_all
_check_tensor_all_with _check_type _check_value _check_with""".split()

_Message = Callable[[], str] | None


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _assert_async(input: Tensor, assert_msg: str = "Expected Tensor with single nonzero value, but got zero") -> None:
    _check(input, lambda: assert_msg)


def _check_with(error_type: type[Exception], cond: object, message: _Message = None) -> None:
    if not cond:
        raise error_type("Expected cond to be True, but got False." if message is None else message())


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: _Message = None) -> None:
    _check_with(error_type, cond.all(), message)


def _check_is_size(i: int, message: _Message = None, *, max: Any = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


_check = functools.partial(_check_with, RuntimeError)
_check_index = functools.partial(_check_with, IndexError)
_check_not_implemented = functools.partial(_check_with, NotImplementedError)
_check_type = functools.partial(_check_with, TypeError)
_check_value = functools.partial(_check_with, ValueError)
_check_tensor_all = functools.partial(_check_tensor_all_with, RuntimeError)
