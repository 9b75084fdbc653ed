"""Chooses the sizes at which a model is run, and makes inputs of those sizes from the examples.

A model may take only some sizes: multiples of 16, none above 512, or a mask that is as long as two other inputs
together. So each *move* is found by trying: some symbols that can grow together, and the step by which they can.
"""

from __future__ import annotations

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rushlight._dispatch.transfer import from_host, to_host
from rushlight._tensor import Tensor
from rushlight.onnx._axes import Symbol
from rushlight.onnx._sizes import largest, product
from rushlight.onnx._traces import Trace
from rushlight.onnx._tracing import Tracer
from rushlight.onnx.errors import OnnxExporterError, SymbolicValueError

Point = tuple[int, ...]
"""A size for each symbol."""

_STEPS = 1, 2, 4, 8, 16, 32, 64
_FEWEST_STEPS, _MOST_STEPS = 8, 48
_JOINT_TRIALS = 5
_MOST_GROWTH = 64
"""By what factor large inputs may exceed the examples."""
_MOST_KEPT = 2**18
# A far trial shows whether the model changes its ways at some size. It may write so many elements, and more on the way
# to a `max` that the user has given.
_MOST_WORK, _MOST_WORK_FOR_A_BOUND, _FARTHEST = 2**24, 2**28, 2**13


class Sample(NamedTuple):
    """As much of a result as is kept to compare with."""

    shape: tuple[int, ...]
    values: NDArray[Any]


def sampled(result: NDArray[Any]) -> Sample:
    """All of a small result, and of a large one a choice of elements that depends only on their number."""
    if result.size <= _MOST_KEPT:
        return Sample(result.shape, result.ravel())
    return Sample(result.shape, result.ravel()[np.random.default_rng(0).integers(result.size, size=_MOST_KEPT)])


class Trial(NamedTuple):
    """One run of the model."""

    point: Point
    inputs: list[NDArray[Any]]
    trace: Trace
    results: list[Sample]

    @property
    def work(self) -> int:
        """How many elements it has written."""
        return sum(largest(product(each.layout.shape)) for step in self.trace.steps for each in step.outputs)


@dataclass
class _Move:
    symbols: frozenset[int]
    step: int
    counts: Sequence[int] = ()
    """The numbers of steps from the start that trials choose among."""


class Trials:
    """The runs of a model: at the examples, and at enough other sizes to tell how it depends on each symbol."""

    def __init__(self, tracer: Tracer, examples: Sequence[Tensor], symbols: Sequence[Symbol]) -> None:
        self.tracer, self.examples, self.symbols = tracer, examples, symbols
        self._arrays = [to_host(each) for each in examples]
        self._random = random.Random(0)
        self._moves: list[_Move] = []
        self._failures: dict[Point, Exception] = {}
        self._start = tuple(each.example for each in symbols)
        self._most_elements = max(_MOST_WORK, _MOST_GROWTH * self._elements(self._start))
        self.example = self._run(self._start, self._arrays)
        self.made: dict[Point, Trial] = {self._start: self.example}
        if symbols:
            self._explore()

    @property
    def moved(self) -> set[int]:
        """The positions of the symbols that can change."""
        return {each for move in self._moves for each in move.symbols}

    def described(self, point: Point) -> str:
        """As in `batch=2, length=7`."""
        return ", ".join(f"{symbol.name}={size}" for symbol, size in zip(self.symbols, point, strict=True))

    def at(self, point: Point) -> Trial | None:
        """None if the symbols or the model do not allow it."""
        is_allowed = all(
            symbol.least <= size <= symbol.most and all(size * axis.factor + axis.shift > 0 for axis in symbol.axes)
            for symbol, size in zip(self.symbols, point, strict=True)
        )
        is_new = point not in self.made and point not in self._failures
        if is_allowed and is_new and self._elements(point) <= self._most_elements and (trial := self._attempt(point)):
            self.made[point] = trial
        return self.made.get(point)

    def another(self) -> Trial | None:
        """One at new sizes, in which all symbols change, if any is found."""
        for _ in range(4 * _JOINT_TRIALS):
            point = self._start
            for move in self._moves:
                point = _shifted(point, move, self._random.choice(move.counts))
            if point not in self.made and (trial := self.at(point)):
                return trial
        return None

    def variation(self) -> Trial | None:
        """One at the sizes of the examples, but with other real numbers, if the model takes those."""
        return self._attempt(self.example.point)

    def near(self, symbol: int, size: int) -> Trial | None:
        """A new one in which a symbol has a size, if that can be."""
        for move in self._moves:
            if symbol in move.symbols:
                point = _shifted(self._start, move, (size - self._start[symbol]) // move.step)
                return None if point in self.made else self.at(point)
        return None

    def _shapes(self, point: Point) -> list[list[int]]:
        shapes = [list(each.shape) for each in self._arrays]
        for symbol, size in zip(self.symbols, point, strict=True):
            for axis in symbol.axes:
                shapes[axis.input][axis.dim] = size * axis.factor + axis.shift
        return shapes

    def _elements(self, point: Point) -> int:
        return sum(map(math.prod, self._shapes(point)))

    def _attempt(self, point: Point) -> Trial | None:
        try:
            return self._run(point, self._resized(point))
        except OnnxExporterError:
            raise
        except Exception as error:  # a model turns down a size with any exception that it likes
            self._failures[point] = error.with_traceback(None)
            return None

    def _run(self, point: Point, arrays: list[NDArray[Any]]) -> Trial:
        pairs = zip(arrays, self.examples, strict=True)
        inputs = [from_host(Tensor, np.asarray(array, order="C"), example.device) for array, example in pairs]
        trace, results = self.tracer.trace(inputs)
        return Trial(point, arrays, trace, [sampled(each) for each in results])

    def _resized(self, point: Point) -> list[NDArray[Any]]:
        """The examples, repeated or cropped, which keeps indices valid. Real numbers shrink a little, to differ."""
        arrays, noise = [], np.random.default_rng(0)
        for example, array, shape in zip(self.examples, self._arrays, self._shapes(point), strict=True):
            if list(array.shape) != shape:
                array = array if array.size else np.ones([each or 1 for each in array.shape], array.dtype)
                array = array[np.ix_(*[np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)])]
            if example.is_floating_point():
                shrunk = np.asarray(array * noise.uniform(0.5, 1, shape)).astype(array.dtype)
                array = np.where(np.floor(array) == array, array, shrunk)  # masks and counts stay what they are
            arrays.append(array)
        return arrays

    def _explore(self) -> None:
        self._start = next(point for point in self._starts() if self.at(point))
        divisors = {each for size in self._start for each in range(3, size + 1) if size % each == 0}
        for step in *_STEPS, *sorted(divisors.difference(_STEPS)):
            for symbols in self._partnerships():
                if not symbols <= self.moved and self._can_move(move := _Move(symbols, step)):
                    self._moves.append(move)
        for position, symbol in enumerate(self.symbols):
            if symbol.must_vary and position not in self.moved:
                point, cause = next(
                    ((point, error) for point, error in self._failures.items() if point[position] != symbol.example),
                    (self._start, None),
                )
                raise SymbolicValueError(
                    f"cannot export to ONNX with {symbol.name!r} dynamic: the model takes no other size there than "
                    f"{symbol.example}" + (f". At {self.described(point)} it raises: {cause}" if cause else "")
                ) from cause
        self._spread()
        # A length that is cut into blocks of 32 shows its formulas only once there are several blocks.
        plainest = min(self.made.values(), key=lambda each: (each.trace.degeneracy, sum(each.point))).trace
        alike = [each.point for each in self.made.values() if each.trace.degeneracy == plainest.degeneracy]
        if len(alike) < _JOINT_TRIALS + len(self._moves) and len(plainest.steps) >= len(self.example.trace.steps):
            self._start = min(alike, key=sum)
            self._spread()
        smallest = self._start
        for move in self._moves:
            smallest = _shifted(smallest, move, self._lowest(smallest, move))
        self.at(smallest)

    def _spread(self) -> None:
        for move in self._moves:
            self._survey(move)
        for _ in range(_JOINT_TRIALS):
            self.another()

    def _starts(self) -> Iterator[Point]:
        """Where the moves may start from. Sizes of 1 would broadcast, and so hide which symbols must agree."""
        choices: list[Callable[[Symbol], bool]] = [
            lambda each: True,
            lambda each: each.must_vary,
            lambda each: each.axes[0].dim == 0,
        ]
        for chosen in choices:
            yield tuple(max(each.example, 2) if chosen(each) else each.example for each in self.symbols)
        yield self._start

    def _partnerships(self) -> Iterator[frozenset[int]]:
        """The sets of symbols that might move together, smallest first."""

        def classes(key: Callable[[Symbol], Hashable], positions: Sequence[int]) -> list[frozenset[int]]:
            found = defaultdict(list)
            for each in positions:
                found[key(self.symbols[each])].append(each)
            return [frozenset(each) for each in found.values()]

        everyone = range(len(self.symbols))
        keys: list[Callable[[Symbol], Hashable]] = [
            id,
            lambda each: (each.example, each.axes[0].dim),
            lambda each: each.example,
        ]
        for key in keys:
            yield from classes(key, [each for each in everyone if each not in self.moved])
        for key in keys[1:]:
            yield from (first | second for first, second in itertools.combinations(classes(key, everyone), 2))
        yield frozenset(everyone)

    def _can_move(self, move: _Move) -> bool:
        """Whether it works for two steps in a row, or for all that the bounds allow, and so not by chance."""
        counts = [count for count in range(-2, 3) if self._lowest(self._start, move) <= count <= self._highest(move)]
        pairs = [(1, 2), (-1, -2), (-1, 1)] if len(counts) > 2 else [tuple(counts)] * (len(counts) == 2)
        return any(all(count in counts and self._after(move, count) for count in pair) for pair in pairs)

    def _after(self, move: _Move, count: int) -> Trial | None:
        return self.at(_shifted(self._start, move, count))

    def _lowest(self, point: Point, move: _Move) -> int:
        return max(-((point[each] - max(self.symbols[each].least, 1)) // move.step) for each in move.symbols)

    def _highest(self, move: _Move) -> int:
        return min((self.symbols[each].most - self._start[each]) // move.step for each in move.symbols)

    def _survey(self, move: _Move) -> None:
        """Try a move at its extremes, and settle its counts."""
        size, lowest = min(self._start[each] for each in move.symbols), self._lowest(self._start, move)
        wanted = min(max(size // move.step, _FEWEST_STEPS), _MOST_STEPS)
        top = self._last_working(move, min(wanted, self._highest(move)))
        bottom = max(top - wanted + 1, lowest + 2 if top - lowest > 4 else lowest)
        move.counts = range(bottom, top + 1)
        for count in lowest, lowest + 1, lowest // 2:
            self._after(move, count)
        for rest in sorted({*range(1, min(move.step, _FEWEST_STEPS)), move.step // 2, move.step - 1}):
            self.at(_shifted(self._start, _Move(move.symbols, rest), 1))  # the model may take some sizes in between
        if top == wanted:
            self._reach_out(move, size // move.step, top)

    def _reach_out(self, move: _Move, start: int, count: int) -> None:
        """Go on tripling the sizes, which are `start` steps at first, while that is cheap and brings no more steps."""
        highest, first = self._highest(move), self._after(move, count)
        farthest, trial = min(_FARTHEST // move.step - start, highest), first
        budget = _MOST_WORK if farthest < highest else _MOST_WORK_FOR_A_BOUND
        while trial and first and count < farthest and 3 * trial.work <= budget:
            if len(trial.trace.steps) > len(first.trace.steps):
                return
            count = min(3 * count + 2 * start + self._random.randrange(8), farthest)
            trial = self._after(move, count)

    def _last_working(self, move: _Move, count: int) -> int:
        """By bisection, from 0 to a count."""
        good, bad = 0, count + 1
        while bad - good > 1:
            good, bad = (count, bad) if self._after(move, count) else (good, count)
            count = (good + bad) // 2
        return good


def _shifted(point: Point, move: _Move, count: int) -> Point:
    return tuple(size + count * move.step * (position in move.symbols) for position, size in enumerate(point))
