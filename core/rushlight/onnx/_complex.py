"""Complex arithmetic as launches on the real and imaginary parts, since ONNX's operators take no complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._dispatch.array import Array, Input, wrap
from rushlight._dispatch.decompositions.value import Value
from rushlight.plugin._call import intern_spec

Parts = tuple[Any, Any]


def _quotient(a: Parts, b: Parts) -> Parts:
    size = b[0].hypot(b[1]) if isinstance(b[0], Value) else abs(complex(*b))
    cosine, sine = b[0] / size, b[1] / size
    return (a[0] * cosine + a[1] * sine) / size, (a[1] * cosine - a[0] * sine) / size


FORMULAS: dict[str, Callable[..., Parts]] = {
    "copy": lambda x: x,
    "complex": lambda real, imaginary: (real[0], imaginary[0]),
    "imag": lambda x: (x[1], 0),
    "abs": lambda x: (x[0].hypot(x[1]), 0),
    "conj": lambda x: (x[0], -x[1]),
    "neg": lambda x: (-x[0], -x[1]),
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "mul": lambda a, b: (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]),
    "div": _quotient,
    "exp": lambda x: (x[0].exp() * x[1].cos(), x[0].exp() * x[1].sin()),
}


def paired(array: Array) -> Value:
    """A real view with one more axis: for the two parts, or of size 1 if the array is real."""
    spec, count = array._spec, 1 + array._spec.dtype.is_complex
    storage = array._storage.reinterpreted(real := spec.dtype.to_real())
    assert storage is not None
    strides = (*[count * each for each in spec.strides], 1)
    return wrap(Value, storage, intern_spec(spec.device, real, (*spec.shape, count), strides), count * array._offset)


def parts(operand: Input) -> Parts:
    """Views of the two parts of an array, or those of a number."""
    if not isinstance(operand, Array):
        return operand.real, operand.imag
    both = paired(operand)
    return both[..., 0], both[..., 1] if operand._spec.dtype.is_complex else 0
