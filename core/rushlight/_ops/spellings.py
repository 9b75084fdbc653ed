"""Further ways to call ops that other modules define. So this one is imported last."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._define import function
from rushlight._define.forms import METHODS, register_function
from rushlight._tensor import Tensor

# The in-place methods that PyTorch also has as functions.
for _name in """abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin asinh atan atanh ceil
clamp clamp_max clamp_min clip conj_physical cos cosh deg2rad erf erfc exp exp2 expm1 fix floor frac gcd i0 index_put
lcm ldexp log log10 log1p log2 logit nan_to_num neg negative rad2deg reciprocal relu round rsqrt sigmoid sin sinc sinh
sqrt square tan tanh trunc xlogy""".split():
    register_function(f"{_name}_", METHODS[f"{_name}_"])


def _offer_for_each(name: str) -> None:
    method: Callable[..., Tensor] = METHODS[name].call

    @function(name=f"_foreach_{name}")
    def for_each(tensors: Sequence[Tensor], *operands: Any, **keywords: Any) -> Any:
        """A method on each tensor of a list. An operand that is a list has an item for each."""
        lists = [each for each in operands if isinstance(each, (list, tuple))]
        if any(len(each) != len(tensors) for each in lists):
            raise RuntimeError(f"Tensor lists must have the same number of tensors, got {len(tensors)} and others")
        columns = [each if isinstance(each, (list, tuple)) else itertools.repeat(each) for each in operands]
        results = tuple(method(*row, **keywords) for row in zip(tensors, *columns, strict=False))
        return tensors if name.endswith("_") else results


# Private in PyTorch, but programs keep moving averages and clip gradients with them.
for (
    _name
) in "add add_ addcdiv_ addcmul_ copy_ div div_ lerp lerp_ mul mul_ neg_ norm sqrt sqrt_ sub sub_ zero_".split():
    _offer_for_each(_name)


@function(name="_assert")
def assertion(condition: object, message: str) -> None:
    """`assert condition, message`."""
    if not condition:
        raise AssertionError(message)


@function(name="_check")
def check(cond: object, message: Callable[[], str] | None = None) -> None:
    """Raise RuntimeError, with the text that `message` returns, unless a condition holds."""
    if not cond:
        raise RuntimeError("Expected cond to be True, but got False." if message is None else message())
