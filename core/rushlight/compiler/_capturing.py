"""Decides, for each call of a captured function, whether to record it, to replay it, or just to run it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from itertools import zip_longest
from types import MethodType
from typing import Any

from rushlight._autograd import graph
from rushlight._autograd.engine import compiled_call
from rushlight._autograd.mode import mode
from rushlight._autograd.recording import requires_grad
from rushlight._base import memo, scopes, trees
from rushlight._dispatch import interpreters, shortcuts
from rushlight._dispatch.deferring import deferred
from rushlight._tensor import Tensor, modes
from rushlight.amp import _casting
from rushlight.compiler._guards import Guards
from rushlight.compiler._recording import IMMUTABLE, Recording
from rushlight.nn.modules.module import Module
from rushlight.plugin._device import has_local_default

_MOST_SIGNATURES, _MOST_VARIANTS = 64, 8
_MOST_RETRIES = 3  # of a function that is still making its caches
_MOST_IN_VAIN = 32  # recordings without a replay, after which a signature must come up twice to be recorded


class _Variant:
    """What is known of the function, for one signature and one state of the guards."""

    def __init__(self, recording: Recording, retries: int) -> None:
        self.guards: Guards = recording.guards
        self.obstacle = recording.freezer.refusal or recording.freezer.obstacle
        self.summary = [] if self.obstacle else list(recording.summary())
        self.outside = dict(recording.freezer.names)  # whose storages it keeps, so that their ids stay their own
        self.retries = retries
        self.inferring = not recording.makes_gradients
        self.program: Callable[..., Any] | None = None


class Captured:
    """If it is not `strict`, it runs a function that it would otherwise refuse."""

    def __init__(self, function: Callable[..., Any], *, strict: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._strict = function, strict
        self._known: dict[Hashable, tuple[list[_Variant], list[object]]] = {}
        """For each signature: its variants, and the objects that it names by their ids."""
        self._sighted: set[int] = set()
        self._in_vain = 0
        self.last_call = "has not been called"
        """What became of that, in words."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Captured, strict=self._strict), (self._function,)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if not shortcuts.BUILT:
            return self._run("the core's C was not built", arguments, keywords)
        leaves: Sequence[Any] = arguments
        structure = None
        if keywords or not _FLAT.issuperset(map(type, arguments)):
            leaves, structure = trees.flatten((arguments, keywords))
        signature = _signature(leaves) if _is_unwatched() else None
        if signature is None:
            return self._run("something else has to see its ops or its graph", arguments, keywords)
        key, tensors = (structure, signature[0]), signature[1]
        variants, earlier = self._known.get(key, _UNKNOWN)[0], None
        for variant in variants[::-1]:
            if not variant.guards.hold():
                continue
            if variant.guards.are_stale():
                variants[:] = [each for each in variants if each is not variant]
            elif variant.obstacle:
                return self._run(variant.obstacle, arguments, keywords)
            elif variant.program is None:
                earlier = earlier or variant
            elif (result := deferred(variant.inferring, variant.program, (*tensors,), None)) is not NotImplemented:
                self._in_vain, self.last_call = 0, "was replayed"
                return result
        if not self._is_worth_recording(key):
            return self._run("its arguments keep changing", arguments, keywords)

        def call(*given: Tensor) -> Any:
            swapped = dict(zip(map(id, tensors), given, strict=True))
            filled = [swapped.get(id(each), each) for each in leaves]
            positional, named = (filled, {}) if structure is None else structure.unflatten(filled)
            if not any(map(_differs, tensors, given)):  # then it gets the very containers, which it may change
                positional, named = arguments, keywords
            return self._function(*positional, **named)

        recording = Recording(call, tensors, apart=earlier is not None, owners=self._owners(leaves))
        result, recording.result = recording.result, None
        self._learn(key, [each for each in leaves if not any(each is other for other in tensors)], recording, earlier)
        return result

    def _run(self, reason: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.last_call = f"ran as Python, because {reason}"
        return compiled_call(self._function, arguments, keywords)

    def _owners(self, leaves: Sequence[object]) -> list[Module]:
        """The modules whose methods may be called directly."""
        return [each for each in (getattr(self._function, "__self__", None), *leaves) if isinstance(each, Module)]

    def _is_worth_recording(self, key: Hashable) -> bool:
        self._in_vain += 1
        if self._in_vain <= _MOST_IN_VAIN or hash(key) in self._sighted:
            return self._in_vain <= 4 * _MOST_IN_VAIN or self._in_vain % (32 * _MOST_IN_VAIN) < _MOST_IN_VAIN
        if len(self._sighted) == 16 * _MOST_SIGNATURES:
            self._sighted.clear()
        self._sighted.add(hash(key))
        return False

    def _learn(self, key: Any, named: list[object], recording: Recording, earlier: _Variant | None) -> None:
        self.last_call = "was recorded"
        variant, refusal = _Variant(recording, earlier.retries + 1 if earlier else 0), recording.freezer.refusal
        if earlier and not variant.obstacle:
            pairs = zip_longest(variant.summary, earlier.summary, fillvalue=(None, ""))
            difference: Any = next(((ours, theirs) for ours, theirs in pairs if ours[0] != theirs[0]), None)
            if difference is None:
                from rushlight.compiler._replaying import program_of

                variant.program, variant.summary = program_of(recording, _related(key[1])), []
            elif difference[0][0][0][0] == "branch":
                variant.retries = 0
            elif {*variant.outside.values()} - _uploads(variant) == {*earlier.outside.values()} - _uploads(earlier) or (
                variant.retries > _MOST_RETRIES
            ):
                refusal = variant.obstacle = f"its second recording differs from its first, at {difference[0][1]}"
        if refusal and self._strict:
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            raise RuntimeError(f"capture() cannot freeze {name}: {refusal}. compile() takes any function.")
        variants = self._known.pop(key, _UNKNOWN)[0]
        self._known[key] = [*[each for each in variants if each is not earlier][1 - _MOST_VARIANTS :], variant], named
        if len(self._known) > _MOST_SIGNATURES:
            del self._known[next(iter(self._known))]


_UNKNOWN: tuple[list[_Variant], list[object]] = [], []
_FLAT = {Tensor, bool, int, float, str, type(None)}
_HARMLESS = {modes.SUBCLASSES, _casting.MODE}


def _differs(first: object, second: object) -> bool:
    return first is not second


def _uploads(variant: _Variant) -> set[Hashable]:
    return {each for each in variant.outside.values() if isinstance(each, bytes)}


def _is_unwatched() -> bool:
    if mode.levels or mode.saving or graph.observers or interpreters.thread.entries:
        return False
    return not scopes.listeners or (_HARMLESS.issuperset(modes.thread.entries) and not has_local_default())


def _signature(leaves: Sequence[Any]) -> tuple[tuple[Any, ...], list[Tensor]] | None:
    """A key, and the tensors that are arguments of the tape. Parameters and other objects count by their identity."""
    autocast = _casting.state.enabled
    key: list[Any] = [None, mode.grad, mode.inference, memo.era[0], (autocast and frozenset(autocast.items())) or None]
    tensors: list[Tensor] = []
    positions: dict[int, int] = {}
    for each in leaves:
        if type(each) is Tensor and not (each._storage.watched and requires_grad(each)):
            if each._storage.owner:
                return None
            if id(each) in positions:
                key.append(positions[id(each)])
                continue
            positions[id(each)], spec = len(tensors), each._spec
            tensors.append(each)
            key += spec.shape, spec.strides, spec.dtype, spec.device
        elif isinstance(each, Tensor) and (each._grad_fn or each._base is not None or modes.overriding([each])):
            return None
        else:
            key.append((type(each), repr(each) if isinstance(each, IMMUTABLE) else id(each)))
    key[0] = _overlaps(tensors) if len(tensors) > 1 else ((0, 0),)
    return tuple(key), tensors


def _overlaps(tensors: list[Tensor]) -> tuple[tuple[int, int], ...] | int:
    """For each, the first over the same memory, and how far from that it starts. If all are apart, just their count."""
    roots = [each._storage.root for each in tensors]
    if len(set(roots)) == len(roots):
        return len(roots)
    starts = [each._offset * each._spec.dtype.itemsize for each in tensors]
    return tuple(
        (roots.index(root), start - starts[roots.index(root)]) for root, start in zip(roots, starts, strict=True)
    )


def _related(signature: tuple[Any, ...]) -> list[int]:
    overlaps = signature[0]
    return list(range(overlaps)) if isinstance(overlaps, int) else [first for first, _ in overlaps]
