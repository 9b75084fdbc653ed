"""Arithmetic on sizes that may be symbolic in PyTorch's compiler. Here they are always numbers."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

__all__ = ["sym_float", "sym_int", "sym_ite", "sym_max", "sym_min", "sym_not", "sym_sqrt", "sym_sum"]

sym_float, sym_int, sym_not, sym_sqrt, sym_sum = builtins.float, builtins.int, operator.not_, math.sqrt, sum


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


def sym_max(a: float, b: float) -> float:
    """The larger, as a float if either is one."""
    return type(a + b)(max(a, b))


def sym_min(a: float, b: float) -> float:
    """The smaller, as a float if either is one."""
    return type(a + b)(min(a, b))
