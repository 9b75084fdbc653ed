"""Tells whether two recordings do the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rushlight._dispatch.replay import Plan
from rushlight._dispatch.tape import HostStep, Window
from rushlight._tensor import Tensor
from rushlight.compiler._guards import layout_of
from rushlight.compiler._recording import Place, Recording
from rushlight.plugin._call import Spec


class Deed(NamedTuple):
    """A part of a recording."""

    kind: Hashable
    details: Hashable
    line: str

    @property
    def is_branch(self) -> bool:
        """Whether a replay checks this, so that a function may go either way."""
        return self.kind == "branch"


class Summary:
    """All that counts of a recording."""

    def __init__(self, recording: Recording) -> None:
        freezer = recording.freezer
        self._names = dict(freezer.names)  # it keeps their storages, whose ids therefore stay their own
        self.outside = {each for each in freezer.names.values() if not isinstance(each, bytes)}
        """The names of the tensors that it uses, apart from those that it uploads."""
        self._temporaries: dict[object, int] = {}
        pairs = zip(recording.arguments, recording.offsets, strict=True)
        self._deeds = [Deed("branch", tuple(offset for each, offset in pairs if each in freezer.pinned), "its start")]
        for entry, line in zip(recording.tape, freezer.lines, strict=True):
            kind, *details = _described(entry.work)
            self._deeds.append(Deed(kind, (*details, *map(self._named, entry.outputs + entry.inputs)), line))
        self._deeds.append(Deed("return", (recording.structure, *map(self._named, recording.outputs)), "its end"))

    def first_difference(self, other: Summary) -> Deed | None:
        """Its first deed that the other does not have in that place."""
        pairs = zip(self._deeds, other._deeds, strict=False)  # the end of the shorter one is a difference
        return next((ours for ours, theirs in pairs if ours[:2] != theirs[:2]), None)

    def _named(self, operand: object) -> Hashable:
        if isinstance(operand, Place):
            return self._named(operand.window), layout_of(operand.spec)
        if not isinstance(operand, Window):
            return id(operand) if isinstance(operand, Tensor) else repr(operand)
        if operand.buffer in self._names:
            return self._names[operand.buffer], operand.shift
        return "temporary", self._temporaries.setdefault(operand.buffer, len(self._temporaries)), operand.shift


def _described(work: Plan | HostStep) -> tuple[Hashable, ...]:
    if isinstance(work, HostStep):
        return *work.label, *map(layout_of, work.specs)
    call = work.call
    layouts = [layout_of(each) for each in call.outputs + call.inputs if isinstance(each, Spec)]
    return call.kernel.name, call.dtype, repr(dict(call.attributes)), *layouts
