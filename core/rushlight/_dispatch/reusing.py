"""Lets an elementwise launch write over an input that nobody needs again, and drops it if it was only to copy that."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from rushlight._dispatch.fusing import as_step, place_of
from rushlight._dispatch.tape import Buffer, Entry, offered
from rushlight.plugin._call import Call


def reused(tape: Sequence[Entry], wanted: Container[Buffer]) -> list[Entry]:
    """A tape that leaves the same bits with fewer temporaries."""
    first, last = dict[Buffer, int](), dict[Buffer, int]()
    for at, entry in enumerate(tape):
        for buffer in entry.touched():
            first.setdefault(buffer, at)
            last[buffer] = at
    homes, result = dict[Buffer, Buffer](), []
    for at, entry in reversed(list(enumerate(tape))):
        if call := as_step(entry):
            read, written = entry.read(), entry.written()
            new = [each for each in written if each.is_temporary and first[each] == at and each not in read]
            spent = [
                each
                for each in read
                if each.is_temporary and last[each] == at and not (each in wanted or each in written or each.derivation)
            ]
            if (heirs := dict(_heirs(entry, spent, new))) and (overwriting := _not_fresh(entry, call)):
                homes.update({old: homes.get(heir, heir) for old, heir in heirs.items()})
                if call.kernel.name == "copy":
                    continue
                entry = overwriting
        result.append(entry.moved(homes))
    return result[::-1]


def _heirs(entry: Entry, spent: list[Buffer], new: list[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    """Pairs of an input and an output that are alike, and whose elements correspond."""
    ways: dict[Buffer, set[object]] = {}
    for window, spec in entry.arrays() if spent and new else ():
        size = window.buffer.spec.numel
        ways.setdefault(window.buffer, set()).add((spec.dtype, size, window.shift, place_of(window, spec)[1]))
    for output in new if ways else ():
        if found := next((each for each in spent if ways[each] == ways[output]), None):
            spent = [each for each in spent if each is not found]
            yield found, output


def _not_fresh(entry: Entry, call: Call) -> Entry | None:
    if not call.fresh:
        return entry
    same = Call(call.kernel, call.dtype, call.outputs, call.inputs, call.attributes, fresh=False)
    return offered(same, entry.outputs, entry.inputs)
