"""Decides, for each call of a captured function, whether to record it, to replay it, or just to run it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

from rushlight._autograd.engine import compiled_call
from rushlight._dispatch import shortcuts
from rushlight._dispatch.deferring import deferred
from rushlight.compiler._comparing import Summary
from rushlight.compiler._recording import Recording
from rushlight.compiler._signatures import Arguments
from rushlight.nn.modules.module import Module

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 8
_MOST_RETRIES = 3  # of a function that is still filling its caches


class _Variant:
    """What is known of the function, for one signature and one state of the guards."""

    def __init__(self, recording: Recording, arguments: Arguments) -> None:
        self.guards, self._inferring = recording.guards, not recording.makes_gradients
        self.refusal, self.obstacle = recording.freezer.refusal, recording.freezer.obstacle
        if arguments.have_changed():
            self.obstacle = "it changes a container among its arguments"
        self.summary = None if self.refusal or self.obstacle else Summary(recording)
        self.program: Callable[..., Any] | None = None
        self._retries = 0
        self._named = arguments.others()  # so that the ids in its signature stay their own

    def replay(self, arguments: Arguments) -> Any:
        """The function's result; or NotImplemented, with nothing changed, if the tape does not suit the values."""
        assert self.program is not None
        return deferred(self._inferring, self.program, tuple(arguments.tensors), None)

    def confirms(self, earlier: _Variant) -> bool:
        """Whether it does the same as the recording before it. If it never will, that is its `refusal`."""
        if not (self.summary and earlier.summary):
            return False
        if (difference := self.summary.first_difference(earlier.summary)) and not difference.is_branch:
            self._retries = earlier._retries + 1
            if self.summary.outside == earlier.summary.outside or self._retries > _MOST_RETRIES:
                self.refusal = f"its second recording differs from its first, at {difference.line}"
        return difference is None


class _Patience:
    """A recording takes several times as long as a call, so they become rare while none leads to a replay."""

    FIRST, FURTHER, PERIOD = 32, 128, 1024

    def __init__(self) -> None:
        self.in_vain, self._seen = 0, set[int]()

    def allows(self, key: Hashable) -> bool:
        self.in_vain += 1
        if self.in_vain <= self.FIRST:
            return True
        if hash(key) in self._seen:
            return self.in_vain <= self.FURTHER or self.in_vain % self.PERIOD < self.FIRST
        if len(self._seen) == self.PERIOD:
            self._seen.clear()
        self._seen.add(hash(key))
        return False


class Captured:
    """If it is not `strict`, it runs a function that it would otherwise refuse."""

    def __init__(self, function: Callable[..., Any], *, strict: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._strict, self._patience = function, strict, _Patience()
        self._variants: dict[Hashable, tuple[_Variant, ...]] = {}
        """By signature, the latest first."""
        self.last_call = "has not been made"
        """What became of that, in words."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Captured, strict=self._strict), (self._function,)

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        arguments, earlier = Arguments(positional, keywords), None
        if not shortcuts.BUILT:
            return self._run(arguments, "the C of the core was not built")
        if arguments.key is None:
            return self._run(arguments, "something else has to see its ops or its graph")
        for variant in self._variants.get(arguments.key, ()):
            if not variant.guards.hold():
                continue
            if variant.guards.are_stale():
                self._keep(arguments.key, dropped=variant)
            elif reason := variant.refusal or variant.obstacle:
                return self._run(arguments, reason)
            elif variant.program is None:
                earlier = earlier or variant
            elif (result := variant.replay(arguments)) is not NotImplemented:
                self._patience.in_vain, self.last_call = 0, "was replayed"
                return result
        if self._patience.allows(arguments.key):
            return self._record(arguments, earlier)
        return self._run(arguments, "its arguments keep changing")

    def _run(self, arguments: Arguments, reason: str) -> Any:
        self.last_call = f"ran as Python, because {reason}"
        return compiled_call(self._function, arguments.positional, arguments.keywords)

    def _record(self, arguments: Arguments, earlier: _Variant | None) -> Any:
        self.last_call, function = "was recorded", self._function
        owners = [each for each in (getattr(function, "__self__", None), *arguments.leaves) if isinstance(each, Module)]
        call = functools.partial(arguments.passed_to, function)
        recording = Recording(call, arguments.tensors, apart=earlier is not None, owners=owners)
        result, recording.result = recording.result, None
        variant = _Variant(recording, arguments)
        if earlier and variant.confirms(earlier):
            replaying = importlib.import_module("rushlight.compiler._replaying")  # which needs the C
            variant.program, variant.summary = replaying.replayer(recording, arguments.related()), None
        if variant.refusal and self._strict:
            name = getattr(function, "__qualname__", type(function).__name__)
            raise RuntimeError(f"capture() cannot freeze {name}: {variant.refusal}. compile() takes any function.")
        self._keep(arguments.key, variant, dropped=earlier)
        return result

    def _keep(self, key: Hashable, *new: _Variant, dropped: _Variant | None) -> None:
        old = [each for each in self._variants.pop(key, ()) if each is not dropped]
        self._variants[key] = (*new, *old)[:_MOST_VARIANTS]
        for oldest in list(self._variants)[:-_MOST_SIGNATURES]:
            self._variants.pop(oldest, None)
