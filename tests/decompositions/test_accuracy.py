"""Sweeps each elementwise decomposition far more densely than a conformance run can afford to."""

import numpy as np
import pytest

from rushlight._dispatch.array import Array
from rushlight._dispatch.decompositions.value import FORMULAS
from rushlight._dispatch.running import run
from rushlight._dispatch.transfer import from_host, to_host
from rushlight.plugin import KERNELS, Device, float32, float64, int8, int32, int64, uint8

SWEPT = [
    pytest.param(kernel, dtype, id=f"{kernel.name}-{dtype.name}")
    for kernel in map(KERNELS.get, FORMULAS)
    for dtype in (uint8, int8, int32, int64, float32, float64)
    if kernel.elementwise
    and kernel.bound == "result"
    and not (kernel.attributes or kernel.expects)
    and len(kernel.outputs) == 1
    and {operand.role for operand in kernel.inputs} == {"T"}
    and dtype in kernel.dtypes
]


def special_values(dtype):
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = np.array([0, 1, 2, 3, 7, 8, 9, info.bits - 2, info.bits - 1, info.bits, info.bits + 1])
        return np.concatenate([small, -small, [info.min, info.min + 1, info.max - 1, info.max]]).astype(dtype)
    info = np.finfo(dtype)
    edges = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.5, 1, 1.5, 2.5, 20, 28, 2**30, 2**info.nmant]
    edges += [np.log(info.max), np.log(info.max) + np.log(2) - 1e-3, np.sqrt(info.max), info.max, np.inf]
    edges = np.array(edges, dtype)
    near = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges[:-2], np.inf)])
    return np.concatenate([near, -near, np.array([np.nan], dtype)])


def sweep(dtype, arity):
    """Every combination of special values, then random bit patterns, then values of everyday sizes."""
    rng, count = np.random.default_rng(0), 6000
    special = special_values(dtype)[:: 1 if arity < 3 else 3]
    for grid in np.meshgrid(*[special] * arity):
        bits = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
        everyday = rng.uniform(-1, 1, count) * rng.choice([0.01, 1, 4, 30], count)
        yield np.concatenate([grid.ravel(), bits, everyday.astype(dtype if dtype.kind == "f" else int).astype(dtype)])


@pytest.mark.parametrize(("kernel", "dtype"), SWEPT)
@np.errstate(all="ignore")
def test_a_decomposition_is_within_the_tolerance_of_its_kernel(metered, kernel, dtype):
    inputs = list(sweep(dtype.numpy, len(kernel.inputs)))
    if kernel.divides and not dtype.is_floating_point:
        inputs[1][inputs[1] == 0] = 1
    if kernel.name in ("signbit", "copysign"):  # the sign of NaN is unspecified
        inputs[-1][np.isnan(inputs[-1])] = 1
    got, expected = (
        to_host(run(Array, kernel.name, *(from_host(Array, each, device) for each in inputs)))
        for device in (metered, Device("numpy"))
    )
    right = got == expected
    if expected.dtype.kind == "f":
        right |= np.isnan(got) & np.isnan(expected)
        last_place = np.spacing(np.minimum(abs(expected), np.nextafter(np.finfo(expected.dtype).max, 0)))
        right |= abs(got - expected) <= kernel.ulps * last_place
        if kernel.name not in ("maximum", "minimum"):  # which may give either zero
            right &= (expected != 0) | (np.signbit(got) == np.signbit(expected))
    wrong = np.flatnonzero(~right)[:5]
    assert not wrong.size, f"{[each[wrong] for each in inputs]} gave {got[wrong]}, not {expected[wrong]}"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_are_exact_at_the_powers_of_their_base(metered, dtype):
    info = np.finfo(dtype)
    for name, base, exponents in ("log2", 2, range(info.minexp - info.nmant, info.maxexp)), ("log10", 10, range(23)):
        powers = from_host(Array, np.array([float(base) ** each for each in exponents], dtype), metered)
        assert to_host(run(Array, name, powers)).tolist() == list(exponents)
