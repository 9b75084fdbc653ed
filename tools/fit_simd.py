"""Fits the polynomials of the C backend, and writes them out: `python tools/fit_simd.py`.

Each is a weighted least-squares fit at Chebyshev nodes, with the fewest terms that bring the error of the whole
formula under a quarter of an epsilon. The error noted in the table is measured after the coefficients are rounded.
AVX-512 looks coefficients up in its registers, so it also gets short polynomials for the pieces of two functions.
The special functions that have a decomposition use its polynomials, which are copied.
"""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

from rushlight._dispatch.decompositions import coefficients as decomposed

TARGET = Path(__file__).parents[1] / "backends/c_simd/csrc/loops/coefficients.h"

TANH_LIMIT = 0.625
NODES = 120
GOAL = 0.25
PIECES = 32
PIECE_NODES = 24

Function = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """The value that matters is `whole`, and P stands in it as `rest + factor * P`."""

    formula: str
    interval: tuple[float, float]
    whole: Function
    rest: Function
    factor: Function
    scale: Function | None = None
    """What the error is relative to, if not to `whole`."""
    dtypes: tuple[type[np.floating], ...] = (np.float32, np.float64)
    epsilon: float | None = None
    """The unit of the error, if it is not the dtype's."""


def odd(formula: str, function: Function, limit: float) -> Fit:
    """function(x) = x + x**3 * P(x * x)."""
    return Fit(
        formula, (0, limit**2), lambda square: function(mp.sqrt(square)) / mp.sqrt(square), lambda _: 1, lambda z: z
    )


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (1 + 2 * x)


def direct(formula: str, function: Function, interval: tuple[float, float]) -> Fit:
    """function(x) = P(x)."""
    return Fit(formula, interval, function, lambda _: 0, lambda _: 1)


def far_bessel(order: int) -> Fit:
    def scaled(t: mp.mpf) -> mp.mpf:
        x = 16 / (1 + t)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    return direct(f"i{order}(x) = P(16 / x - 1) exp(x) / sqrt(x), from 8 on", scaled, (-1, 1))


FITS = {
    "EXP": Fit("exp(x) - 1 = x + x^2 P(x)", (-0.3467, 0.3467), mp.expm1, lambda x: x, lambda x: x * x),
    "LOG": Fit(
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        (0, 0.1716**2),
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z),
        lambda _: 2,
        lambda z: z,
    ),
    "TANH": odd("tanh(x) = x + x^3 P(x^2)", mp.tanh, TANH_LIMIT),
    "SIN": odd("sin(x) = x + x^3 P(x^2)", mp.sin, 0.79),
    "COS": Fit("cos(x) = 1 + x^2 P(x^2)", (0, 0.79**2), lambda z: mp.cos(mp.sqrt(z)), lambda _: 1, lambda z: z),
    "ATAN": odd("atan(x) = x + x^3 P(x^2)", mp.atan, 1)._replace(dtypes=(np.float64,)),
    "SMALL_ATAN": odd("atan(x) = x + x^3 P(x^2)", mp.atan, 0.401)._replace(dtypes=(np.float32,), epsilon=2**-25),
    "ASIN": odd("asin(x) = x + x^3 P(x^2)", mp.asin, 0.5)._replace(dtypes=(np.float32,), epsilon=2**-24),
    "TAN": odd("tan(x) = x + x^3 P(x^2)", mp.tan, 0.8)._replace(dtypes=(np.float32,)),
    "ERF": odd("erf(x) = x + x P(x^2)", mp.erf, 1)._replace(factor=lambda _: 1),
    "LOG_ERFC": Fit(
        "log(erfc(1 + x)) = P(x), as it bears on erf",
        (0, 3),
        lambda x: mp.log(mp.erfc(1 + x)),
        lambda _: 0,
        lambda _: 1,
        scale=lambda x: 1 / mp.erfc(1 + x),
        dtypes=(np.float32,),
    ),
    "ERFC": direct("erfc(x) = P((x - 3) / (x + 3)) exp(-x^2) / (1 + 2 x)", scaled_erfc, (-0.72, 25 / 31))._replace(
        dtypes=(np.float64,)
    ),
    "I0_NEAR": Fit("i0(x) = 1 + x^2 P(x^2)", (0, 64), lambda z: mp.besseli(0, mp.sqrt(z)), lambda _: 1, lambda z: z),
    "I1_NEAR": odd("2 i1(x) = x + x^3 P(x^2)", lambda x: 2 * mp.besseli(1, x), 8),
    "I0_FAR": far_bessel(0),
    "I1_FAR": far_bessel(1),
    "SINGLE_LOG2": direct(
        "log2((1 + s) / (1 - s)) = s P(s^2), for a power in float32",
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.log(2),
        (0, 0.1716**2),
    )._replace(dtypes=(np.float64,), epsilon=2**-33),
    "SINGLE_ERFC": direct(
        "erfc(x) = P((x - 3) / (x + 3)) exp(-x^2) / (x + 3), in float32",
        lambda t: scaled_erfc(t) * 6 / (7 + 5 * t),
        (-1, 8 / 14),
    )._replace(dtypes=(np.float64,), epsilon=2**-24),
    "SINGLE_EXP2": direct("2^x = P(x), in float32", lambda x: 2**x, (-0.5, 0.5))._replace(
        dtypes=(np.float64,), epsilon=2**-26
    ),
}
COPIED = ("ERFINV_CENTRE", "ERFINV_TAIL", "LGAMMA_NEAR", "LGAMMA_FAR", "DIGAMMA")

# The function, the width of a piece, and its number of terms. The function rounds to 1 in the last piece.
TABLES = {"TANH": (mp.tanh, 0.3125, 7), "ERF": (mp.erf, 0.140625, 6)}


def chebyshev_nodes(low: float, high: float, count: int) -> list[mp.mpf]:
    return [low + (high - low) * (1 + mp.cospi((i + 0.5) / mp.mpf(count))) / 2 for i in range(count)]


def solve(fit: Fit, dtype: type[np.floating]) -> tuple[list[float], float]:
    """The coefficients, from the highest power down, and the largest error in epsilons."""
    nodes = chebyshev_nodes(*fit.interval, NODES)
    units = [(fit.scale or fit.whole)(x) * (fit.epsilon or float(np.finfo(dtype).eps)) for x in nodes]
    weights = [fit.factor(x) / unit for x, unit in zip(nodes, units, strict=True)]
    wanted = mp.matrix([(fit.whole(x) - fit.rest(x)) / unit for x, unit in zip(nodes, units, strict=True)])
    for terms in count(2 if dtype is np.float32 else 5):
        powers = mp.matrix([[w * x**i for i in reversed(range(terms))] for x, w in zip(nodes, weights, strict=True)])
        exact = mp.lu_solve(powers, wanted)
        if mp.norm(powers * exact - wanted, mp.inf) < GOAL:
            break
    rounded = [float(dtype(float(each))) for each in exact]
    return rounded, float(mp.norm(powers * mp.matrix(rounded) - wanted, mp.inf))


def solve_piece(function: Function, middle: float, reach: float, terms: int) -> list[float]:
    """A polynomial in the distance from `middle`, from the highest power down.

    That of the piece at 0 gives only the function's excess over x, which is then rounded less.
    """
    low, powers = (-reach, range(terms)) if middle else (0, range(1, terms))
    nodes = chebyshev_nodes(low, reach, PIECE_NODES)
    rows = mp.matrix([[t**i / function(middle + t) for i in reversed(powers)] for t in nodes])
    wanted = mp.matrix([1 if middle else 1 - t / function(t) for t in nodes])
    return [*map(float, mp.lu_solve(rows, wanted)), 0.0][:terms]


def tables() -> Iterator[str]:
    yield "\n#if FOR_float32 && VECTOR_BYTES == 64"
    yield "// Polynomials in x - i * step, with a row for each power and a column for each piece i. The last is 1."
    for name, (function, step, terms) in TABLES.items():
        pieces = [solve_piece(function, i * step, step * 0.501, terms) for i in range(PIECES - 1)]
        pieces.append([0] * (terms - 1) + [1])
        yield f"static const T {name}_STEP = {step};"
        yield f"static const _Alignas(VECTOR_BYTES) T {name}_PIECES[][{PIECES}] = {{"
        for row in zip(*pieces, strict=True):
            numbers = ", ".join(str(np.float32(each)) for each in row)
            yield textwrap.fill(f"{{{numbers}}},", 120, initial_indent=" " * 4, subsequent_indent=" " * 5)
        yield "};"
    yield "#endif"


def polynomials(dtype: type[np.floating]) -> Iterator[tuple[str, str, Sequence[float]]]:
    """The name, the description and the coefficients of each."""
    for name, fit in FITS.items():
        if dtype in fit.dtypes:
            coefficients, error = solve(fit, dtype)
            unit = f"* 2^{math.log2(fit.epsilon):.0f}" if fit.epsilon else "epsilon"
            yield name, f"{fit.formula}; error {error:.2f} {unit}", coefficients
    for name in COPIED:
        yield name, "As in decompositions/coefficients.py", getattr(decomposed, name)[dtype.__name__]


def lines() -> Iterator[str]:
    yield "// Polynomials P, from the highest power down. Written by tools/fit_simd.py.\n// clang-format off"
    yield f"static const T TANH_LIMIT = {TANH_LIMIT};"
    for dtype, per_line in ((np.float32, 6), (np.float64, 4)):
        yield f"\n#if FOR_{dtype.__name__}"
        for name, description, coefficients in polynomials(dtype):
            yield f"// {description}\nstatic const T {name}[] = {{"
            for start in range(0, len(coefficients), per_line):
                yield "    " + " ".join(f"{dtype(each)!s}," for each in coefficients[start : start + per_line])
            yield "};"
        yield "#endif"
    yield from tables()


if __name__ == "__main__":
    with mp.workdps(80):
        TARGET.write_text("\n".join(lines()) + "\n")
