"""Finds how a varying number follows from sizes that the graph already has.

Each family of formulas has fewer free coefficients than there are trials, so that the other trials test a fit.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple, TypeAlias

from rushlight.onnx._sizes import Size, Varying, across, each_trial, product
from rushlight.onnx.errors import SymbolicValueError

_LARGEST_DIVISOR = 128

_Quotient = tuple[int, int, int]
"""The factor, the shift and the divisor of `(factor * size + shift) // divisor`."""


class Formula(NamedTuple):
    """An ONNX operator on two integers."""

    operator: str
    left: Term
    right: Term


Term: TypeAlias = Formula | Size
"""In a formula, a varying size is one that the graph has."""

_Family: TypeAlias = Callable[[Varying, Collection[Varying]], Iterator[Term]]


class Undecided(SymbolicValueError):
    """Several formulas fit. A trial in which `size` is `telling` would rule some out."""

    def __init__(self, target: Varying, size: Varying, telling: int) -> None:
        super().__init__(f"several formulas fit a size that is {target}")
        self.size, self.telling = size, telling


class Real(NamedTuple):
    """`term ** power * factor + shift`, as in `2 / sqrt(n)` or `n / (n - 1)`."""

    term: Term
    power: float = 1
    factor: float = 1
    shift: float = 0


def solve(target: Varying, known: Collection[Varying]) -> Term:
    """The simplest formula for an integer."""
    smooth: list[_Family] = [_linear, _monomials, _sums]
    piecewise: list[_Family] = [_clamped, _rounded]
    families: list[_Family] = [*smooth, partial(_multiples, smooth), *piecewise, partial(_multiples, piecewise)]
    for family in families:
        for found in family(target, known):
            return found
    raise SymbolicValueError(f"no formula in the dynamic axes gives a size that is {target}")


def solve_real(target: Varying, known: Collection[Varying]) -> Real:
    """The simplest formula for any number."""
    if all(math.isfinite(each) for each in target.values):
        if all(each == int(each) for each in target.values):
            return Real(solve(each_trial(int, target), known))
        for power, size, shift in itertools.product((1, -1, 0.5, -0.5), known, (0, -1, 1)):
            if size + shift > 0:
                factors = [value / (n + shift) ** power for value, n in zip(target.values, size.values, strict=True)]
                if all(math.isclose(each, factors[0], rel_tol=1e-6) for each in factors):
                    return Real(_affine(size, 1, shift), power, factors[0])
        for size in (each for each in known if each > 0):
            (low, first), *_, (high, last) = sorted(zip(size.values, target.values, strict=True))
            factor = (first - last) / (1 / low - 1 / high)
            line = [last + factor * (1 / n - 1 / high) for n in size.values]
            if all(math.isclose(*pair, rel_tol=1e-6) for pair in zip(line, target.values, strict=True)):
                return Real(size, -1, factor, last - factor / high)
        for shift in 0, 1:
            counts = [1 / (each - shift) for each in target.values if each > shift]
            if len(counts) == len(target.values) and all(abs(each - round(each)) < 1e-3 for each in counts):
                return Real(solve(Varying(tuple(map(round, counts))), known), -1, 1, shift)
    raise SymbolicValueError(f"no formula in the dynamic axes gives a number that is {target}")


def _affine(term: Term, factor: int, shift: int = 0, divisor: int = 1) -> Term:
    for operator, operand, neutral in ("Mul", factor, 1), ("Add", shift, 0), ("Div", divisor, 1):
        term = term if operand == neutral else Formula(operator, term, operand)
    return term


def _line(target: Varying, size: Size) -> tuple[int, int, int] | None:
    """The factor, the shift and the divisor of the line through all trials, if there is one."""
    if not isinstance(size, Varying):
        return None
    other = next(at for at, each in enumerate(size.values) if each != size.values[0])
    slope = Fraction(target.values[other] - target.values[0], size.values[other] - size.values[0])
    shift = target * slope.denominator - size * slope.numerator
    return (slope.numerator, shift, slope.denominator) if isinstance(shift, int) else None


def _linear(target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    lines = [(size, line) for size in known if (line := _line(target, size))]
    for size, line in sorted(lines, key=lambda each: each[1][2]):
        yield _affine(size, *line)


def _monomials(target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    for degree in 2, 3:
        for first, *others in itertools.combinations_with_replacement(known, degree):
            if line := _line(target, first * product(others)):
                term: Term = first
                for each in others:
                    term = Formula("Mul", term, each)
                yield _affine(term, *line)


def _sums(target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    unit = math.gcd(*target.values)
    for size, factor in itertools.product(known, (unit, -unit, 1, -1, 2, -2)):
        if isinstance(rest := target - size * factor, Varying):
            for term in _linear(rest, known):
                yield Formula("Add", term, _affine(size, factor))
    for first, second in itertools.combinations(known, 2):
        if isinstance(rest := target - (first + second) * unit, Varying):
            for term in _linear(rest, known):
                yield Formula("Add", term, _affine(Formula("Add", first, second), unit))


def _multiples(families: Sequence[_Family], target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    for size in known:
        if size > 0 and target % size == 0 and isinstance(rest := target // size, Varying):
            for family in families:
                for term in family(rest, known):
                    yield Formula("Mul", size, term)


def _clamped(target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    """As in `x[:n]` and `x[-n:]`. One trial on a side of the bend would fit any bound, or any shift."""
    for operator, choose in ("Min", min), ("Max", max):
        for first, second in itertools.combinations(known, 2):
            if each_trial(choose, first, second) == target:
                yield Formula(operator, first, second)
        bound = max(target.values) if operator == "Min" else min(target.values)
        free = [at for at, each in enumerate(target.values) if each != bound]
        for size in known:
            shift = across([target.values[at] - size.values[at] for at in free])
            if isinstance(shift, int) and each_trial(choose, size + shift, bound) == target:
                level = {each for at, each in enumerate(size.values) if at not in free}
                if len(level) == 1:
                    raise Undecided(target, size, level.pop() + (1 if operator == "Min" else -1))
                if shift == 0 or len({size.values[at] for at in free}) > 1:
                    yield Formula(operator, _affine(size, 1, shift), bound)


def _rounded(target: Varying, known: Collection[Varying]) -> Iterator[Term]:
    """A quotient that is rounded, a multiple of one, or what that leaves of the size."""
    for ratios, sign, size in itertools.product((_reciprocals, _fractions), (0, 1, -1), known):
        if not isinstance(steps := target - size * sign, Varying):
            continue
        unit = math.gcd(*[each - steps.values[0] for each in steps.values]) * (-sign or 1)
        counts, fits = [(each - steps.values[0]) // unit for each in steps.values], list[_Quotient]()
        for factor, divisor in ratios(counts, size.values):
            if not sign or (factor, divisor) == (1, abs(unit)):
                gaps = [count * divisor - each * factor for count, each in zip(counts, size.values, strict=True)]
                fits += [(factor, shift, divisor) for shift in range(max(gaps), min(gaps) + divisor)]
        if fits[1:]:
            raise Undecided(target, size, _most_telling(fits, size.values))
        for factor, shift, divisor in fits:
            # ONNX divides towards zero, so the dividend must not be negative.
            quotient = _affine(size, factor, shift % divisor, divisor)
            term = _affine(quotient, unit, steps.values[0] + shift // divisor * unit)
            yield Formula("Add", term, _affine(size, sign)) if sign else term


def _reciprocals(counts: Sequence[int], sizes: Sequence[int]) -> list[tuple[int, int]]:
    return [(1, divisor) for divisor in range(2, _LARGEST_DIVISOR + 1)]


def _fractions(counts: Sequence[int], sizes: Sequence[int]) -> list[tuple[int, int]]:
    """The other simple ratios that are near the slope."""
    slope = (max(counts) - min(counts)) / (max(sizes) - min(sizes))
    near = [(round(slope * divisor) + more, divisor) for divisor in range(2, 11) for more in (-1, 0, 1)]
    return [(factor, divisor) for factor, divisor in near if factor > 1 and math.gcd(factor, divisor) == 1]


def _most_telling(fits: Sequence[_Quotient], tried: Sequence[int]) -> int:
    """The size among or just beyond the usual ones that splits the candidates most evenly."""

    def majority(size: int) -> int:
        return Counter((size * factor + shift) // divisor for factor, shift, divisor in fits).most_common(1)[0][1]

    first = sorted(tried)[len(tried) // 4]
    return min(range(first, first + 2 * fits[-1][2] + _LARGEST_DIVISOR), key=majority)
