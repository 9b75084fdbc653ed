"""Gradient rules, which say by the names of their parameters what they need to be saved."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar, cast

from rushlight._autograd.graph import Backward, Gradients
from rushlight._autograd.mode import mode
from rushlight._autograd.recording import record, recording, requires_grad
from rushlight._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

Rule = Callable[..., Tensor | None]
"""The gradient of one input: `lambda grad, input, dim: ...`.

After `grad` it may name any parameter of the op, `result`, and `<parameter>_shape` or `_dtype`, which
keep no tensor alive. Where the op has several results, `grad` is a list, with None for each that has no
gradient, and the results are `result0`, `result1` and so on. The engine undoes broadcasting and promotion.
"""


def node_name(op: str) -> str:
    """`LogSigmoidBackward0` for `log_sigmoid`."""
    return "".join(map(str.capitalize, op.split("_"))) + "Backward0"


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
        self._recipes: dict[tuple[bool, ...], tuple[Backward, list[tuple[int, str]]]] = {}

    def prepare(self, arguments: Sequence[Any]) -> tuple[list[Any], Backward, list[tuple[int, str]]]:
        """The op's inputs, the backward function of those that need gradients, and the sources of what it takes."""
        inputs = [arguments[position] for position in self.positions]
        wanted = tuple([isinstance(each, Tensor) and requires_grad(each) for each in inputs])
        if wanted not in self._recipes:
            self._recipes[wanted] = self._recipe(wanted)
        return inputs, *self._recipes[wanted]

    def record(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        """Give the op's new results their node."""
        inputs, backward, sources = self.prepare(arguments)
        values = (*arguments, *result) if isinstance(result, tuple) else (*arguments, result)
        return record(name, result, inputs, backward, *gathered(values, sources))

    def _recipe(self, wanted: tuple[bool, ...]) -> tuple[Backward, list[tuple[int, str]]]:
        needs = [parameters_of(rule)[1:] if used else () for rule, used in zip(self._rules, wanted, strict=True)]
        names = list(dict.fromkeys(name for each in needs for name in each))
        steps = [(rule, [names.index(name) for name in each]) for rule, each in zip(self._rules, needs, strict=True)]

        def backward(grad: Any, needed: Sequence[object], *saved: Any) -> Gradients:
            return [
                rule(grad, *[saved[slot] for slot in slots]) if need else None
                for (rule, slots), need in zip(steps, needed, strict=True)
            ]

        def conjugating(grad: Tensor, needed: Sequence[object], *saved: Any) -> Gradients:
            if not grad._spec.dtype.is_complex:
                return backward(grad, needed, *saved)
            return [each if each is None else each.conj() for each in backward(grad.conj(), needed, *saved)]

        return conjugating if self._holomorphic else backward, [self._source(name) for name in names]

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


def _apart(result: Any, arguments: Sequence[Any]) -> Any:
    """The result, copied if it is a view of an argument: its history is about to become its own."""
    if isinstance(result, tuple):
        return type(result)([_apart(each, arguments) for each in result])
    for each in arguments:
        if isinstance(each, Tensor) and each._storage is result._storage:
            return result.clone()
    return result
