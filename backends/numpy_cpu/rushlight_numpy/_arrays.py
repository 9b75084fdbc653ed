"""Array operations that the kernels share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.plugin import HALVES, INTEGERS, DType, bool_

Array = np.ndarray[Any, np.dtype[Any]]
Functions = dict[str, Callable[..., Any]]


def convert(array: Array, dtype: DType) -> Array:
    """The array in another dtype, as the `copy` kernel defines it."""
    if array.dtype == dtype.numpy:
        return array
    if dtype is bool_:
        return np.asarray(array != 0)
    if array.dtype.kind == "c" and not dtype.is_complex:
        array = array.real
    if dtype in HALVES:
        array = array.astype(np.float32, copy=False)
    elif dtype in INTEGERS and array.dtype.kind not in "biu":
        array = array.astype(np.int64)
    return array.astype(dtype.numpy, copy=False)


def without_repeats(array: Array) -> Array:
    """A view with every dimension of stride 0 cut down to one element."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
