"""What a frozen tape takes for granted of a call's arguments, and of the settings around it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from rushlight._autograd import graph
from rushlight._autograd.mode import mode
from rushlight._autograd.recording import requires_grad
from rushlight._base import memo, scopes, trees
from rushlight._dispatch import interpreters
from rushlight._tensor import Tensor, modes
from rushlight.amp import _casting
from rushlight.compiler._recording import IMMUTABLE
from rushlight.plugin._device import has_local_default

_FLAT = {Tensor, bool, int, float, str, type(None)}
_HARMLESS = {modes.SUBCLASSES, _casting.MODE}


class Arguments:
    """Those of one call, taken apart."""

    __slots__ = ("_structure", "key", "keywords", "leaves", "positional", "tensors")

    def __init__(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.positional, self.keywords = positional, keywords
        self.leaves: Sequence[Any] = positional
        self._structure: trees.TreeSpec | None = None
        if keywords or not _FLAT.issuperset(map(type, positional)):
            self.leaves, self._structure = trees.flatten((positional, keywords))
        self.tensors: list[Tensor] = []
        """Those that become arguments of the tape. Parameters and other objects count by their identity instead."""
        self.key = self._signature() if _is_unwatched() else None
        """Equal for calls that one tape can serve. None if something has to see the ops, or the graph."""

    def _signature(self) -> Hashable:
        autocast, tensors, positions = _casting.state.enabled, self.tensors, dict[int, int]()
        key: list[Any] = [self._structure, mode.grad, mode.inference, memo.era[0], *autocast.items()]
        for each in self.leaves:
            if type(each) is Tensor and not (each._storage.watched and requires_grad(each)):
                if each._storage.owner:
                    return None
                key.append(position := positions.setdefault(id(each), len(tensors)))
                if position == len(tensors):
                    tensors.append(each)
                    spec = each._spec
                    key += spec.shape, spec.strides, spec.dtype, spec.device
            elif isinstance(each, Tensor) and (each._grad_fn or each._base is not None or modes.overriding([each])):
                return None
            else:
                key.append((type(each), repr(each) if isinstance(each, IMMUTABLE) else id(each)))
        if len({each._storage.root for each in tensors}) < len(tensors):
            starts = [each._offset * each._spec.dtype.itemsize for each in tensors]
            key += [(first, starts[at] - starts[first]) for at, first in enumerate(self.related())]
        return tuple(key)

    def related(self) -> list[int]:
        """For each tensor, the position of the first that is over the same memory."""
        roots = [each._storage.root for each in self.tensors]
        return list(map(roots.index, roots))

    def others(self) -> list[object]:
        """The leaves that are no arguments of the tape."""
        taken = set(map(id, self.tensors))
        return [each for each in self.leaves if id(each) not in taken]

    def passed_to(self, function: Callable[..., Any], *tensors: Tensor) -> Any:
        """The result of a call with these in place of its own tensors. If they are its own, so are the containers."""
        if list(map(id, tensors)) == list(map(id, self.tensors)):
            return function(*self.positional, **self.keywords)
        swapped = dict(zip(map(id, self.tensors), tensors, strict=True))
        leaves = [swapped.get(id(each), each) for each in self.leaves]
        positional, keywords = (leaves, {}) if self._structure is None else self._structure.unflatten(leaves)
        return function(*positional, **keywords)

    def have_changed(self) -> bool:
        """Whether one of the containers now holds something else."""
        leaves, structure = trees.flatten((self.positional, self.keywords))
        return self._structure is not None and (structure, *map(id, leaves)) != (self._structure, *map(id, self.leaves))


def _is_unwatched() -> bool:
    if mode.levels or mode.saving or graph.observers or interpreters.thread.entries:
        return False
    return not scopes.listeners or (_HARMLESS.issuperset(modes.thread.entries) and not has_local_default())
