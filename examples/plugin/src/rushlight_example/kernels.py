"""The required kernels. Each takes its output, then its inputs, then its attributes.

`rushlight.plugin.KERNELS[name].meaning` says what each must do. Operands arrive broadcast and are never
empty. Reductions, products, lookups and sorting work on the last dimensions; the others are a batch.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.plugin import HALVES, from_numpy_dtype

Array = np.ndarray[Any, np.dtype[Any]]


def elementwise(function: np.ufunc) -> Callable[..., None]:
    """A kernel that NumPy has with the very same meaning."""

    def kernel(out: Array, *inputs: Array) -> None:
        function(*inputs, out=out)

    return kernel


def copy(out: Array, x: Array) -> None:
    """The one kernel that converts: between any two dtypes, in any layout."""
    if x.dtype.kind == "c" and out.dtype.kind not in "bc":
        x = x.real
    if out.dtype != x.dtype and out.itemsize == 2 and from_numpy_dtype(out.dtype) in HALVES:
        x = x.astype(np.float32)
    out[...] = x


def fmod(out: Array, a: Array, b: Array) -> None:
    """An integer divisor of 0 is an error. An asynchronous device may leave it for `synchronize` to raise."""
    if b.dtype.kind in "iu" and not b.all():
        raise ZeroDivisionError("integer division by zero")
    np.fmod(a, b, out=out)


def idiv(out: Array, a: Array, b: Array) -> None:
    """NumPy's division rounds down, which is towards zero once the remainder is gone."""
    rest = np.empty_like(out)
    fmod(rest, a, b)
    np.floor_divide(a - rest, b, out=out)


def power(out: Array, a: Array, b: Array) -> None:
    """NumPy takes a square root if the exponent is a repeated 0.5, which is wrong at -0 and -inf."""
    np.power(a, np.broadcast_to(b, out.shape).copy(), out=out)


def where(out: Array, condition: Array, a: Array, b: Array) -> None:
    out[...] = np.where(condition, a, b)


def total(out: Array, x: Array) -> None:
    """A running total would lose the small terms of a long sum. NumPy adds pairwise, if memory is contiguous."""
    out[...] = np.ascontiguousarray(x).sum(-1, dtype=x.dtype)


def largest(out: Array, x: Array) -> None:
    """A NaN wins."""
    out[...] = x.max(-1)


def matmul(out: Array, a: Array, b: Array) -> None:
    out[...] = a @ b


def argsort(out: Array, x: Array) -> None:
    """Stable, with NaN last."""
    out[...] = np.argsort(x, stable=True)


def take(out: Array, source: Array, index: Array, *, wrap: bool) -> None:
    out[...] = source[positions(source, index, wrap)]


def put(target: Array, index: Array, value: Array, *, wrap: bool, accumulate: bool) -> None:
    """Several indices may name one element, also across the batch, and then every value must be added."""
    if accumulate:
        np.add.at(target, positions(target, index, wrap), value)
    else:
        target[positions(target, index, wrap)] = value


def positions(array: Array, index: Array, wrap: bool) -> tuple[Array, ...]:
    """The coordinates of `index` in each row of the batch. Indices come from users: check before touching memory."""
    *batch, size = array.shape
    for extreme in index.min(), index.max():
        if not (-size if wrap else 0) <= extreme < size:
            raise IndexError(f"index {extreme} is out of bounds for a dimension with size {size}")
    return *np.indices(batch, sparse=True), index


# Add any other kernel of the catalogue, and it replaces rushlight's decomposition.
KERNELS: dict[str, Callable[..., None]] = {
    "copy": copy,
    "add": elementwise(np.add),
    "mul": elementwise(np.multiply),
    "div": elementwise(np.divide),
    "idiv": idiv,
    "fmod": fmod,
    "pow": power,
    "lt": elementwise(np.less),
    "eq": elementwise(np.equal),
    "where": where,
    "and": elementwise(np.bitwise_and),
    "xor": elementwise(np.bitwise_xor),
    "floor": elementwise(np.floor),
    "sqrt": elementwise(np.sqrt),
    "exp": elementwise(np.exp),
    "log": elementwise(np.log),
    "sin": elementwise(np.sin),
    "cos": elementwise(np.cos),
    "sum": total,
    "max": largest,
    "matmul": matmul,
    "take": take,
    "put": put,
    "argsort": argsort,
}
