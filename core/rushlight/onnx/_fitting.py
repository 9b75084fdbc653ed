"""Finds the one graph that does what a model does in all of its trials."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from rushlight._tensor import Tensor
from rushlight.onnx._axes import Symbol
from rushlight.onnx._formulas import Undecided
from rushlight.onnx._printing import Declaration, printed
from rushlight.onnx._program import ONNXProgram
from rushlight.onnx._sizes import across
from rushlight.onnx._traces import merged
from rushlight.onnx._tracing import Tracer
from rushlight.onnx._translating import Translation
from rushlight.onnx._trials import Trial, Trials
from rushlight.onnx._verifying import verify
from rushlight.onnx.errors import SymbolicValueError

_MOST_RETRIES = 24
_FEWEST_SIZES = 4
"""How many sizes of a symbol must have the same steps, if it was tried at so many."""


Declare = Callable[[Sequence[Symbol], int], tuple[list[Declaration], list[Declaration]]]
"""Gives those of the inputs and the outputs, from the symbols and the number of outputs."""


def fitted(
    tracer: Tracer, examples: Sequence[Tensor], symbols: Sequence[Symbol], opset: int, declare: Declare
) -> ONNXProgram:
    """A checked program, in which all symbols vary that must, and as many others as are found to."""
    *hopeful, last = _selections(symbols)
    for chosen in hopeful:
        with suppress(SymbolicValueError):
            return _program(Trials(tracer, examples, chosen), opset, declare)
    return _program(Trials(tracer, examples, last), opset, declare)


def _selections(symbols: Sequence[Symbol]) -> list[tuple[Symbol, ...]]:
    """All; then without the optional ones that may be broadcast; then without those of an axis, or from one on."""
    large = [each for each in symbols if each.must_vary or each.example > 1]
    dims = sorted({each.axes[0].dim for each in large if not each.must_vary}, reverse=True)
    dropped = [{dim} for dim in dims] + [set(dims[: count + 1]) for count in range(len(dims))]
    fewer = [tuple(each for each in large if each.must_vary or each.axes[0].dim not in some) for some in dropped]
    return list(dict.fromkeys([tuple(symbols), tuple(large), *fewer]))


def _program(trials: Trials, opset: int, declare: Declare) -> ONNXProgram:
    translation, typical = _translated(trials, opset)
    program = ONNXProgram(*printed(translation, *declare(trials.symbols, len(translation.outputs))))
    seen = {each.point for each in typical if each is not trials.example}
    checks = [each for each in trials.made.values() if each.point not in seen]
    # New values show whether an input has reached the results by a way that no tape sees, such as another thread.
    unseen = trials.another() or trials.variation()
    verify(program, trials, typical[0], [*checks, unseen] if unseen else checks)
    program.release()
    return program


def _translated(trials: Trials, opset: int) -> tuple[Translation, list[Trial]]:
    """The translation, and the trials that it was made from. It makes more of those where they leave a doubt."""
    dtypes = [each.dtype for each in trials.examples]
    for retries_left in reversed(range(_MOST_RETRIES)):
        typical = _typical(trials)
        try:
            return Translation(merged([each.trace for each in typical]), dtypes, trials.tracer.weights, opset), typical
        except Undecided as doubt:
            columns = [across(each) for each in zip(*[each.point for each in typical], strict=True)]
            telling = trials.near(columns.index(doubt.size), doubt.telling) if doubt.size in columns else None
            if not (retries_left and (telling or trials.another())):
                raise
    raise AssertionError("the last round returns or raises")


def _typical(trials: Trials) -> list[Trial]:
    """Enough trials that have the same steps. Ops take other paths at some sizes, such as 1."""
    groups = defaultdict(list)
    for trial in trials.made.values():
        groups[trial.trace.outline].append(trial)

    def variety(group: Sequence[Trial], symbol: int) -> int:
        return len({each.point[symbol] for each in group})

    def poorest(group: Sequence[Trial]) -> int:
        return min((variety(group, each) for each in trials.moved), default=0)

    def merit(group: Sequence[Trial]) -> tuple[int, ...]:
        is_enough = len(group) >= _FEWEST_SIZES + len(trials.moved)
        return min(poorest(group), _FEWEST_SIZES), is_enough, -group[0].trace.degeneracy, len(group)

    typical = max(groups.values(), key=merit)
    for symbol in sorted(trials.moved):
        tried = [each for each in trials.made.values() if each.point[symbol] > 1]
        if variety(typical, symbol) < max(min(variety(tried, symbol) - 1, _FEWEST_SIZES), 2) and len(groups) > 1:
            first, outline = typical[0], typical[0].trace.outline
            odd = [each for each in trials.made.values() if each.trace.outline != outline]
            other = max(odd, key=lambda each: (each.point[symbol] != first.point[symbol], min(each.point) > 1))
            raise SymbolicValueError(
                f"cannot export to ONNX with {trials.symbols[symbol].name!r} dynamic: the model does other work at "
                f"{trials.described(other.point)} than at {trials.described(first.point)}, from "
                f"{first.trace.first_difference(other.trace)} on. A loop or a branch on a size needs a static one."
            )
    return typical
