"""`_foreach_add_` and its like, with which optimisers and moving averages apply one op to a list of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._tensor import Tensor

_IN_BOTH_FORMS = """abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
floor frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round rsqrt sigmoid sign sin sinh
sqrt sub tan tanh trunc"""
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}  # which also take a number
_FACTORS = ("addcdiv", "addcmul")


def _for_each(name: str) -> Callable[..., Any]:
    stem = name.removesuffix("_")
    method = name.replace(stem, _METHODS.get(stem, stem))

    def apply(first: Any, operands: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if stem in _FACTORS and len(operands) == 3:
            return getattr(first, method)(*operands[:2], value=operands[2])
        if name == "norm":
            return first.norm(*operands or [keywords.get("ord", 2)], dtype=keywords.get("dtype"))
        return getattr(first, method)(*operands, **keywords) if isinstance(first, Tensor) else first ** operands[0]

    def for_each(self: Any, *operands: Any, **keywords: Any) -> Any:
        """An op on each tensor of a list. An operand that is a list has an item for each."""
        operands += tuple(keywords.pop(key) for key in list(keywords) if key not in ("alpha", "dtype", "ord"))
        if stem in _FACTORS and isinstance(operands[-1], Tensor):
            operands = (*operands[:-1], operands[-1].tolist())
        counts = {len(each) for each in (self, *operands) if isinstance(each, (list, tuple))}
        if len(counts) != 1 or 0 in counts:
            raise RuntimeError(f"Tensor lists must have the same number of tensors, at least one, but got {counts}")
        columns = [each if isinstance(each, (list, tuple)) else [each] * max(counts) for each in (self, *operands)]
        results = tuple(apply(first, rest, keywords) for first, *rest in zip(*columns, strict=True))
        return self if name.endswith("_") else results

    for_each.__name__ = for_each.__qualname__ = f"_foreach_{name}"
    for_each.__module__ = "rushlight"
    return for_each


_NAMES = [name + form for name in _IN_BOTH_FORMS.split() for form in ("", "_")]
_NAMES += "clone copy_ max mm norm zero_".split()

globals().update({f"_foreach_{name}": _for_each(name) for name in _NAMES})
__all__ = [f"_foreach_{name}" for name in _NAMES]
