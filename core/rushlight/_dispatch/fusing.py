"""Turns each run of elementwise launches on a tape into one `fused_map`, which passes over memory once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rushlight._base import layout
from rushlight._base.dtypes import INTEGERS
from rushlight._base.layout import Shape
from rushlight._dispatch.tape import Buffer, Entry, Window
from rushlight.plugin._call import Call, Scalar, Spec
from rushlight.plugin._catalogue import KERNELS
from rushlight.plugin._fused import MOST_ARRAYS, MOST_SCALARS, MOST_STEPS, Step, fused_call, is_step

_Place = tuple[Window, Shape]
"""Where each element of an operand lies."""


def fused(tape: Sequence[Entry], wanted: Iterable[Buffer]) -> list[Entry]:
    """A tape that leaves the same bits in the arguments, and in the temporaries that are wanted.

    No argument that is written may share memory with another.
    """
    live, result = set(wanted), list[Entry]()
    for group in reversed(list(_groups(_without_dead_steps(tape, set(live))))):
        result += _merged(group, live)[::-1]
        live.update(*map(_touched, group))
    return result[::-1]


def can_fail(entry: Entry) -> bool:
    """Whether the values decide if it raises, or declines."""
    if (call := entry.call) is None:
        return True
    return any(each.role == "index" for each in call.kernel.inputs) or (call.kernel.divides and call.dtype in INTEGERS)


def _as_step(entry: Entry) -> Call | None:
    """Its call, if that may be part of a `fused_map`."""
    call = entry.call
    if call is None or not (entry.native and is_step(call.kernel, call.dtype)):
        return None
    target, real = call.outputs[0], not any(each.dtype.is_complex for each in (*call.outputs, *call.inputs))
    return call if real and target.numel and layout.is_disjoint(target.shape, target.strides) else None


def _touched(entry: Entry) -> set[Buffer]:
    return {*entry.read(), *entry.written()}


def _outlives(buffer: Buffer, live: set[Buffer]) -> bool:
    return buffer.argument is not None or buffer in live


def _without_dead_steps(tape: Sequence[Entry], live: set[Buffer]) -> list[Entry]:
    needed = []
    for entry in reversed(tape):
        if not _as_step(entry) or _outlives(entry.outputs[0].buffer, live):
            needed.append(entry)
            live.update(entry.read())
    return needed[::-1]


def _place(window: Window, spec: Spec) -> _Place:
    return window, tuple(stride if size > 1 else 0 for size, stride in zip(spec.shape, spec.strides, strict=True))


class _Group:
    """Steps of one shape. A buffer that it writes it uses in only one way, so no element depends on another."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.spec: Spec | None = None
        self._places: dict[Buffer, set[_Place]] = {}
        self._written: set[Buffer] = set()

    def admit(self, entry: Entry, call: Call) -> bool:
        """Add a step, if it fits."""
        target = call.outputs[0]
        if self.spec and (target.shape, target.device) != (self.spec.shape, self.spec.device):
            return False
        places = {buffer: set(self._places.get(buffer, ())) for buffer in _touched(entry)}
        for operand, spec in zip(entry.outputs + entry.inputs, call.outputs + call.inputs, strict=True):
            if isinstance(operand, Window) and isinstance(spec, Spec):
                places[operand.buffer].add(_place(operand, spec))
        written = self._written.union(entry.written())
        if any(len(ways) > 1 and buffer in written for buffer, ways in places.items()):
            return False
        self.entries.append(entry)
        self._places.update(places)
        self.spec, self._written = target, written
        return True

    def commutes_with(self, entry: Entry) -> bool:
        """Whether an entry may as well run first."""
        return self._written.isdisjoint(entry.read()) and self._places.keys().isdisjoint(entry.written())


def _groups(tape: Sequence[Entry]) -> Iterator[list[Entry]]:
    """The tape in pieces. A group stays open across what does not depend on it, unless that is a larger step."""
    group = _Group()
    for entry in tape:
        call = _as_step(entry)
        if call and group.admit(entry, call):
            continue
        is_larger = call and group.spec and call.outputs[0].numel >= group.spec.numel
        if is_larger or not group.commutes_with(entry):
            yield group.entries
            group = _Group()
            if call and group.admit(entry, call):
                continue
        yield [entry]
    yield group.entries


def _merged(group: list[Entry], live: set[Buffer]) -> list[Entry]:
    """One entry; or those of its two halves, if it is too large for the contract or for the backend."""
    if len(group) < 2:
        return group
    if entry := _as_one(group, live):
        return [entry]
    first, second = group[: len(group) // 2], group[len(group) // 2 :]
    return _merged(first, live.union(*map(_touched, second))) + _merged(second, live)


def _changes_nothing(entry: Entry, call: Call) -> bool:
    """Whether it is a copy, or a product or a quotient by 1, as formulas have for their default settings."""
    name, source = call.kernel.name, call.inputs[0]
    is_alike = isinstance(source, Spec) and source.dtype is call.dtype is call.outputs[0].dtype
    return is_alike and (name == "copy" or (name in ("mul", "div") and entry.inputs[1] == 1))


def _as_one(group: list[Entry], live: set[Buffer]) -> Entry | None:
    arrays: list[tuple[Any, Spec]] = []
    scalars: list[tuple[Any, Scalar]] = []
    steps: list[tuple[Any, ...]] = []
    values: dict[_Place, tuple[int, int]] = {}  # which of those three lists, and where in it
    targets: dict[_Place, Spec] = {}
    for entry in group:
        call, sources = entry.call, []
        assert call is not None
        for operand, spec in zip(entry.inputs, call.inputs, strict=True):
            if not (isinstance(operand, Window) and isinstance(spec, Spec)):
                sources.append((1, len(scalars)))
                scalars.append((operand, spec))  # type: ignore[arg-type]
                continue
            if (place := _place(operand, spec)) not in values:
                values[place] = 0, len(arrays)
                arrays.append((operand, spec))
            sources.append(values[place])
        target = call.outputs[0]
        if _changes_nothing(entry, call) and not _outlives(entry.outputs[0].buffer, live):
            values[_place(entry.outputs[0], target)] = sources[0]
            continue
        steps.append((call.kernel, call.dtype, sources))
        if target.dtype is not Step(call.kernel, call.dtype, ()).result_dtype:
            steps.append((KERNELS["copy"], target.dtype, [(2, len(steps) - 1)]))
        values[place := _place(entry.outputs[0], target)] = 2, len(steps) - 1
        if _outlives(entry.outputs[0].buffer, live):
            targets[place] = target
    if (
        not targets
        or len(arrays) + len(targets) > MOST_ARRAYS
        or len(scalars) > MOST_SCALARS
        or len(steps) > MOST_STEPS
    ):
        return None
    starts = 0, len(arrays), len(arrays) + len(scalars)
    operands, specs = zip(*arrays, *scalars, strict=True)
    call = fused_call(
        list(targets.values()),
        specs,
        [Step(kernel, dtype, tuple(starts[kind] + at for kind, at in sources)) for kernel, dtype, sources in steps],
        [starts[2] + values[place][1] for place in targets],
    )
    launch = call.outputs[0].device._backend.prepare(call)
    return None if launch is None else Entry(launch, call, True, tuple(window for window, _ in targets), operands)
