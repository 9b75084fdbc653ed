"""Gradient rules, which say by the names of their parameters what they need to be saved."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar, cast

from rushlight._autograd.graph import Backward, Edge, Gradients
from rushlight._autograd.mode import mode
from rushlight._autograd.recording import edge, record, record_along, recording
from rushlight._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

Rule = Callable[..., Tensor | None]
"""The gradient of one input: `lambda grad, input, dim: ...`.

After `grad` it may name any parameter of the op, `result`, and `<parameter>_shape` or `_dtype`, which
keep no tensor alive. Where the op has several results, `grad` is a list, with None for each that has no
gradient, and the results are `result0`, `result1` and so on. The engine undoes broadcasting and promotion.
"""

_Recipe = tuple[Backward, list[tuple[int, str]]]


def node_name(op: str) -> str:
    """`LogSigmoidBackward0` for `log_sigmoid`."""
    return op.title().replace("_", "") + "Backward0"


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's positional and keyword parameters."""
    code: CodeType = inspect.unwrap(function).__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


class Derivative:
    """An op's rules. With `holomorphic` they are written as for real numbers, and conjugated as needed."""

    def __init__(self, parameters: Sequence[str], rules: Mapping[str, Rule], *, holomorphic: bool = False) -> None:
        self._parameters = parameters
        self._rules = list(rules.values())
        self._holomorphic = holomorphic
        self.positions = [parameters.index(name) for name in rules]
        """Those of the arguments that have a rule."""
        self._recipes: dict[tuple[bool, ...], _Recipe] = {}

    def prepare(self, edges: Sequence[Edge | None]) -> _Recipe:
        """For the edges of the arguments at `positions`: the backward function, and the sources of what it takes."""
        wanted = tuple(map(bool, edges))
        return self._recipes.get(wanted) or self._recipes.setdefault(wanted, self._recipe(wanted))

    def record(self, name: str, result: Any, arguments: tuple[Any, ...]) -> Any:
        """Give the op's new results their node."""
        edges = []
        for position in self.positions:
            edges.append(edge(arguments[position]))
        backward, sources = self.prepare(edges)
        saved = sources and gathered(arguments + (result if isinstance(result, tuple) else (result,)), sources)
        return record_along(name, result, edges, backward, saved)

    def _recipe(self, wanted: tuple[bool, ...]) -> _Recipe:
        names: list[str] = []
        steps = []
        for position, rule in enumerate(self._rules):
            if wanted[position]:
                start = len(names)
                names += parameters_of(rule)[1:]
                steps.append((position, rule, slice(start, len(names))))
        holomorphic = self._holomorphic

        def backward(grad: Any, needed: Sequence[object], *saved: Any) -> Gradients:
            conjugate = holomorphic and grad._spec.dtype.is_complex
            grad = grad.conj() if conjugate else grad
            grads: list[Tensor | None] = [None] * len(needed)
            for position, rule, own in steps:
                if needed[position]:
                    grads[position] = rule(grad, *saved[own])
            return [each if each is None else each.conj() for each in grads] if conjugate else grads

        return backward, [self._source(name) for name in names]

    def _source(self, name: str) -> tuple[int, str]:
        """A position among the arguments followed by the results, and the field of its spec that is meant, if any."""
        if name in self._parameters:
            return self._parameters.index(name), ""
        if name.startswith("result"):
            return len(self._parameters) + int(name.removeprefix("result") or 0), ""
        parameter, _, field = name.rpartition("_")
        return self._parameters.index(parameter), field


def gathered(values: Sequence[Any], sources: Sequence[tuple[int, str]]) -> list[Any]:
    """What a backward function takes, from the op's arguments and results."""
    return [getattr(values[at]._spec, field) if field else values[at] for at, field in sources]


def differentiable(name: str, /, *, holomorphic: bool = False, **rules: Rule) -> Callable[[_Function], _Function]:
    """Make an op one node of the graph, with a `Rule` for each parameter named. Its body runs unrecorded."""

    def decorate(definition: _Function) -> _Function:
        parameters = parameters_of(definition)
        derivative = Derivative(parameters, rules, holomorphic=holomorphic)
        signature = functools.cache(lambda: inspect.signature(definition))

        @functools.wraps(definition)
        def recorded(*arguments: Any, **keywords: Any) -> Any:
            if not recording(*arguments, *keywords.values()):
                return definition(*arguments, **keywords)
            mode.grad = False
            try:
                result = _apart(definition(*arguments, **keywords), (*arguments, *keywords.values()))
            finally:
                mode.grad = True
            if keywords or len(arguments) < len(parameters):
                bound = signature().bind(*arguments, **keywords)
                bound.apply_defaults()
                arguments = tuple(bound.arguments.values())
            if not recording(*[arguments[position] for position in derivative.positions]):
                return result
            return derivative.record(name, result, arguments)

        return cast("_Function", recorded)

    return decorate


def flat_in(x: Tensor, gradient: Tensor) -> Tensor:
    """A gradient that is a step function of `x`, which it then differentiates to zeros, and not to "unused"."""
    if not recording(x):
        return gradient
    return record("StepBackward0", gradient.detach(), (gradient, x), _flat_backward)


def _flat_backward(grad: Tensor, needed: Sequence[object]) -> Gradients:
    return grad, grad.new_zeros(()).expand(grad._spec.shape) if needed[1] else None


def _apart(result: Any, arguments: Sequence[Any]) -> Any:
    """The result, copied if it is a view of an argument: its history is about to become its own."""
    if isinstance(result, tuple):
        return type(result)([_apart(each, arguments) for each in result])
    for each in arguments:
        if isinstance(each, Tensor) and each._storage is result._storage:
            return result.clone()
    return result
