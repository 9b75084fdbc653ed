"""Whether ops record a graph, which each thread decides for itself."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

from rushlight._base.scopes import Scope, Settings, Undo

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode(Settings):
    grad = True
    inference = False
    levels: tuple[Any, ...] = ()
    """Those of forward mode that ops follow, outermost first."""
    targeted = False
    """Whether the backward pass that is running was asked for certain gradients only."""
    saving: tuple[Callable[[Any], Any], Callable[[Any], Any]] | None = None
    """The functions that pack and unpack what nodes save, inside `saved_tensors_hooks`."""
    after_backward: list[Callable[[], None]] | None = None
    """Inside `backward`: what is called, in order, when the outermost one has succeeded. A call may add more."""


mode = _Mode()


def is_grad_enabled() -> bool:
    """Whether ops in this thread record a graph."""
    return mode.grad


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return mode.inference


class _Switch(Scope):
    """Sets the mode inside a `with` block or a decorated function."""

    _grad: bool
    _inference: bool | None = None

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if arguments and callable(arguments[0]):  # a decorator without parentheses
            return cast("Self", cls()(arguments[0]))
        return object.__new__(cls)

    def _begin(self) -> Undo:
        inference = mode.inference if self._inference is None else self._inference
        return mode.assign(grad=self._grad and not inference, inference=inference)

    def __call__(self, function: _Function) -> _Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while it is suspended.
            generator = function(*arguments, **keywords)
            resume, value = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        return cast("_Function", functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class no_grad(_Switch):
    """Record no graph, in a `with` block or a decorated function."""

    _grad = False


class enable_grad(_Switch):
    """Record a graph, even inside `no_grad`."""

    _grad = True


class unrecorded(Scope):
    """For the inside of an op whose derivative is declared: no graph, and no tangents either."""

    def _begin(self) -> Undo:
        return mode.assign(grad=False, levels=())


class recorded(Scope):
    """For a transform, which needs its graph whatever the mode around it."""

    def _begin(self) -> Undo:
        return mode.assign(grad=True, inference=False)


class inference_mode(_Switch):
    """Record no graph, even inside a nested `enable_grad`."""

    def __init__(self, mode: bool = True) -> None:
        self._inference, self._grad = bool(mode), not mode


class set_grad_enabled(_Switch):
    """Turn recording on or off: from now on, or only in a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_grad_enabled(): argument 'mode' must be bool, not {type(mode).__name__}")
        self._grad = mode
        self._before: bool | None = _exchange(mode)

    def _begin(self) -> Undo:
        self._undo()
        return super()._begin()

    def __call__(self, function: _Function) -> _Function:
        self._undo()
        return super().__call__(function)

    def _undo(self) -> None:
        if self._before is not None:
            _exchange(self._before)
            self._before = None


def _exchange(grad: bool) -> bool:
    before, mode.grad = mode.grad, grad and not mode.inference
    return before
