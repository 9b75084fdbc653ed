"""How a loss becomes one number, and the checks that losses share."""

from __future__ import annotations

import warnings

from rushlight._define import named
from rushlight._dtypes import HALVES, DType
from rushlight._tensor import Tensor


def chosen_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    """`reduction`, unless one of the two flags that it has replaced is given."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is not None and not reduce else "mean" if size_average in (None, True) else "sum"
        warnings.warn(f"size_average and reduce args will be deprecated; use reduction='{reduction}'", stacklevel=4)
    return reduction


def checked_reduction(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> str:
    """`chosen_reduction`, which must be "none", "mean" or "sum"."""
    if (reduction := chosen_reduction(reduction, size_average, reduce)) not in ("mean", "sum", "none"):
        raise ValueError(f"{reduction} is not a valid value for reduction: use 'mean', 'sum' or 'none'")
    return reduction


def reduced(losses: Tensor, reduction: str, dtype: DType | None = None, node: str = "") -> Tensor:
    """New losses, their mean or their sum; rounded to `dtype` if that is a half type which they were widened from."""
    result = losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses
    result = result.to(dtype) if dtype in HALVES else result
    return named(node, result) if node else result
