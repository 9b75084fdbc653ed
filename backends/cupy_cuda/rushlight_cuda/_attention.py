"""Plans attention: for a block of queries at a time, cuBLAS's products with one kernel between them.

Half operands are multiplied as they are, into float32. So that the weights lose next to nothing by becoming halves too,
each is two terms, which go through one product as a matrix of twice the size.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from rushlight.plugin import HALVES, Backend, Call, Launch, float16, preferences
from rushlight_cuda._elementwise import add_formula
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._passes import Passes
from rushlight_cuda._products import add_product, is_walkable
from rushlight_cuda._reductions import add_reduction, in_teams, whole_rows

_LEAST_QUERIES = 32  # in a block, to make a good product
_FLOAT16_PEAK = 2**14  # what a factor is scaled up or down to, as the type's range is short

_MATRICES = {"query": "l e", "key": "s e", "value": "s f", "grad": "l f"}


class _Attention:
    """The passes of a call, or of one for the gradients, with up to `room` scores in a block."""

    def __init__(self, gpu: Gpu, call: Call, room: int) -> None:
        self.passes = passes = Passes(gpu, call)
        self._call, self._terms = call, 2 if call.dtype in HALVES else 1
        self._peak = _FLOAT16_PEAK if call.dtype is float16 else 1
        self._gain = ["gain"] if call.attributes["drops"] else []
        backward, queries, keys = len(call.outputs) > 1, passes.sizes["l"], passes.sizes["s"]
        height = min(queries, max(_LEAST_QUERIES, room // math.prod(passes.shape("s"))))
        for operand in call.kernel.inputs:
            if dims := _MATRICES.get(operand.name):
                self._pack(operand.name, dims)
        self._totals = backward and height < queries
        if self._totals:
            for name in "key", "value":
                passes.temporary(f"grad_{name}_total", _MATRICES[name])
                add_formula(passes, _MATRICES[name], "0", f"grad_{name}_total")
        for start in range(0, queries, height):
            stop = min(start + height, queries)
            self._is_last = stop == queries
            passes.narrow("l", start, stop - start)
            passes.narrow("s", 0, min(stop, keys) if call.attributes["causal"] and not self._is_last else keys)
            passes.sizes |= {"terms": self._terms} | {f"{dim}_terms": passes.sizes[dim] * self._terms for dim in "ls"}
            self._settings = {**call.attributes, "first_query": start, "queries": stop - start}
            self._scores("scores", "query", "key", "e", factor="weights")
            (self._backward if backward else self._forward)()

    def _forward(self) -> None:
        self._attend("weigh", "weights")
        self._times("out", "weights", "value", self._gain, self._peak)

    def _backward(self) -> None:
        passes, unit = self.passes, ["unit"] if self._call.dtype is float16 else []
        self._scores("outer", "grad", "value", "f", factor="inner")
        if unit:
            passes.temporary("units", "l")
            passes.temporary("unit", "")
            self._attend("find_units", "outer", "units")
            add_reduction(passes, "unit", "units", "", "l", "Largest")
        self._attend("weigh_backward", "outer", "weights", "inner", *unit)
        self._times("grad_query", "inner", "key", [*unit, "scale", *self._gain])
        self._times("grad_key", "inner", "query", [*unit, "scale", *self._gain])
        self._times("grad_value", "weights", "grad", self._gain, self._peak)

    def _pack(self, name: str, dims: str) -> None:
        if not is_walkable(self.passes.spec(name, dims)):
            self.passes.alias("given", name)
            self.passes.temporary(name, dims, self._call.dtype)
            add_formula(self.passes, dims, "{given}", name, "given")

    def _scores(self, name: str, left: str, right: str, along: str, *, factor: str) -> None:
        """A product for each query and key of the block, and a place for the factor that is made of them."""
        self.passes.temporary(name, "l s")
        add_product(self.passes, name, left, right, f"l {along} s")
        if self._terms == 1:
            self.passes.alias(factor, name)
        else:
            self.passes.temporary(factor, "l terms s", self._call.dtype)

    def _attend(self, operation: str, *others: str) -> None:
        passes, names = self.passes, ["scale", "scores", "bias", "keep", *others]
        rows, teams = passes.rows(dict.fromkeys(names, "s"), "l"), whole_rows(passes, "scores", "l", "s")
        macros, shape = {"OPERATION": operation, "PEAK": self._peak}, passes.shape("l")
        settings, reach = self._settings, self._settings["first_query"] + teams.n
        launch = in_teams(passes.gpu, "attend", shape, rows, teams, macros, settings=settings, reach=reach)
        passes.add(launch, names)

    def _times(self, result: str, factor: str, right: str, gains: list[str], divisor: int = 1) -> None:
        """Multiply a factor by a matrix, summing over the dimension that they share, and then by some numbers."""
        passes, (summed, columns) = self.passes, _MATRICES[right].split()
        kept, keys = "l" if summed == "s" else "s", passes.sizes["s"]
        if kept == "l":
            passes.alias("left", factor, l_terms=keys, s=1)
        else:
            passes.alias("left", factor, s_terms=1, l=keys * self._terms)
        passes.temporary("first", f"l terms {columns}" if kept == "l" else f"terms s {columns}")
        passes.alias("stacked", "first", **{f"{kept}_terms": passes.sizes[columns]})
        add_product(passes, "stacked", "left", right, f"{kept}_terms {summed} {columns}")

        passes.alias("second", "first", shift=passes.stride("first", "terms"))
        terms = ["first", "second"][: self._terms]
        formula = " * ".join([f"({' + '.join(map(_braced, terms))}) / {divisor}", *map(_braced, gains)])
        if self._totals and kept == "s":
            passes.alias("earlier", f"{result}_total")
            formula, terms = f"{{earlier}} + {formula}", [*terms, "earlier"]
            result = result if self._is_last else f"{result}_total"
        add_formula(passes, f"{kept} {columns}", formula, result, *terms, *gains)


def _braced(name: str) -> str:
    return f"{{{name}}}"


def _attention(gpu: Gpu, call: Call) -> Launch | None:
    operands = zip(call.kernel.inputs, call.inputs, strict=True)
    if any(given.dtype is not call.dtype for operand, given in operands if operand.name in _MATRICES):
        return None
    planned = cache(lambda room: _Attention(gpu, call, room).passes)
    planned(most := gpu.scratch_elements)

    def launch(*given: Any) -> None:
        room = most
        while True:
            try:
                return planned(room)(*given)
            except MemoryError:  # smaller blocks sum in another order, so they are a last resort
                if room <= Backend.scratch_elements or preferences.deterministic:
                    raise
            room //= 4

    return launch


PLANNERS: dict[str, Planner] = dict.fromkeys(["attention", "attention_backward"], _attention)
