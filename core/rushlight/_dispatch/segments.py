"""Makes a program of a queue of launches that has come up before."""

from __future__ import annotations

import operator
from array import array
from collections.abc import Sequence
from typing import Any

from rushlight._dispatch import _replay as native
from rushlight._dispatch.array import allocator
from rushlight._dispatch.assembling import Assembler, Register
from rushlight._dispatch.deferring import programs, witnesses
from rushlight._dispatch.epilogues import with_epilogues
from rushlight._dispatch.fusing import fused, without_dead_work
from rushlight._dispatch.layouts import with_channels_last
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.reusing import reused
from rushlight._dispatch.tape import Buffer, Entry, Variable, Window
from rushlight.plugin._call import Spec

PASSES = (without_dead_work, with_channels_last, with_epilogues, fused, reused)
"""Each takes a tape and the temporaries that must survive it, and gives a tape that does the same."""

# As in core/csrc/queue.c
_NUMBER = -1
_PROMISED, _WANTED, _STEADY = 1, 2, 4
_CELLS, _NUMBERS = Register(0), Register(1)

_MOST_LAUNCHES, _MOST_SIGHTINGS = 2**15, 2**12
_MOST_DERIVED = 4  # windows of one storage


class _Thrift:
    """Keeps the time that goes into programs to a twentieth of that of the queues that have none.

    It counts, in microseconds at best, and reads no clock, so that a script gives the same bits in every run.
    """

    PRICE = 20 * 150  # of a launch
    ALLOWANCE = 4096 * PRICE
    ELEMENTS = 4096

    def __init__(self) -> None:
        self.credit, self.seen = self.ALLOWANCE, set[int]()

    def approves(self, key: bytes, launches: int, elements: int) -> bool:
        self.credit = min(self.credit + launches + elements // self.ELEMENTS, self.ALLOWANCE)
        if hash(key) not in self.seen:
            if len(self.seen) == _MOST_SIGHTINGS:
                self.seen.clear()
            self.seen.add(hash(key))
            return False
        if self.credit < self.PRICE * launches:
            return False
        self.credit -= self.PRICE * launches
        return True


class _Store:
    """A key names plans and specs by their addresses, so they must live for as long as it is in use."""

    def __init__(self) -> None:
        self.named, self.launches = list[object](), 0

    def keep(self, key: bytes, program: native.Program, plans: list[Plan], cells: list[native.Cell]) -> None:
        if self.launches + len(plans) > _MOST_LAUNCHES:
            self.clear()
        self.named += *plans, *[each.spec for each in cells]
        self.launches += len(plans)
        programs[key] = program

    def clear(self) -> None:
        programs.clear()
        self.named, self.launches = [], 0


_thrift, _store = _Thrift(), _Store()


def learn(key: bytes, plans: list[Plan], cells: list[native.Cell], elements: int, reason: Plan | str) -> object:
    """The program for a queue, or None if that is to run as it is."""
    if not (witnesses or _thrift.approves(key, len(plans), elements)):
        return None
    tape, wanted = _decoded(key, plans, cells)
    better = tape
    for improve in PASSES:
        better = improve(better, set(wanted))
    for witness in witnesses:
        witness(tape, better, reason)
    if key not in programs:
        _store.keep(key, _Assembler().program(better, wanted), plans, cells)
    return programs[key]


def forget() -> None:
    """Drop every program."""
    _store.clear()
    _thrift.__init__()  # type: ignore[misc]


def _decoded(key: bytes, plans: list[Plan], cells: list[native.Cell]) -> tuple[list[Entry], dict[Buffer, int]]:
    """The tape, and the slot of each promise that someone still holds."""
    words = array("q", key)
    buffers, wanted = [], {}
    for slot, flags in enumerate(words[1 - 2 * len(cells) :: 2]):
        buffers.append(buffer := Buffer(cells[slot].spec, None if flags & _PROMISED else slot))
        buffer.steady = bool(flags & _STEADY)
        if flags & _WANTED:
            wanted[buffer] = slot
    tape, at, numbers = [], 0, 0
    for plan in plans:
        operands: list[Any] = []
        end = at + 1 + 2 * (len(plan.results) + len(plan.call.inputs))
        for slot, shift in zip(words[at + 1 : end : 2], words[at + 2 : end : 2], strict=True):
            operands.append(Variable(numbers, None) if slot == _NUMBER else Window(buffers[slot], shift))
            numbers += slot == _NUMBER
        tape.append(Entry(plan, tuple(operands[: len(plan.results)]), tuple(operands[len(plan.results) :])))
        at = end
    return tape, wanted


class _Assembler(Assembler):
    """For a program whose arguments are the cells and the numbers of a queue."""

    def __init__(self) -> None:
        super().__init__(2)
        self.commit()

    def program(self, tape: Sequence[Entry], wanted: dict[Buffer, int]) -> native.Program:
        for entry in tape:
            self.add(entry)
        for buffer, slot in wanted.items():
            if buffer in self.handles:
                self.call(native.fulfil, _CELLS, slot, self.handles[buffer])
        return self.finish(None)

    def _first_handle(self, buffer: Buffer) -> Register:
        if derivation := buffer.derivation:
            source = derivation.source.buffer
            cell = self.call(operator.getitem, _CELLS, source.argument)
            place = self.handle(source), self.offset(*derivation.source)
            return self.call(_derived, cell, *place, derivation.recipe, derivation.fill, buffer.spec)
        if buffer.is_temporary:
            return self.call(allocator(buffer.spec))
        return self.call(native.claim, _CELLS, buffer.argument)

    def _start(self, buffer: Buffer) -> Register | None:
        return None if buffer.is_temporary else self.once(native.base_of, _CELLS, buffer.argument)

    def _number(self, variable: Variable) -> Register:
        return self.once(operator.getitem, _NUMBERS, variable.argument)

    def _launch(self, plan: Plan, pairs: list[object]) -> None:
        self.call(native.insist, plan, *pairs)


def _derived(cell: native.Cell, source: Any, offset: int, recipe: object, fill: Any, spec: Spec) -> Any:
    kept = cell.derived
    if (handle := kept.get((offset, recipe))) is None:
        fill(handle := allocator(spec)(), 0, source, offset)
        if len(kept) == _MOST_DERIVED:
            del kept[next(iter(kept))]
        kept[offset, recipe] = handle
    return handle
