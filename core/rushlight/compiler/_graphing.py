"""Turns each long run of a GPU's launches on a frozen tape into one graph of the driver's.

A graph has fixed addresses. So what a run gets anew in each call is copied into memory of its own, and what it leaves
for later is copied out of such.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._dispatch import deferring
from rushlight._dispatch.array import Array, Storage, allocate
from rushlight._dispatch.assembling import Assembler
from rushlight._dispatch.planning import plan_launch
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.tape import Buffer, Entry, HostStep, Window
from rushlight.plugin._call import contiguous_spec
from rushlight.plugin._gpu import GpuBackend, GpuGraph

_FEWEST_LAUNCHES = 4
_EARLY = {"draw", "get .grad", "clear .grad"}
"""Steps of the host that no launch has a say in."""


def graphed(tape: Sequence[Entry], wanted: set[Buffer]) -> list[Entry]:
    """A tape that does the same, provided that no argument shares memory with anything that is written."""
    runs = [(gpu, list(entries)) for gpu, entries in itertools.groupby(_hoisted(tape), _gpu_of)]
    result, earlier = list[Entry](), set[Buffer]()
    for at, (gpu, entries) in enumerate(runs):
        later = wanted.union(*(entry.touched() for _, rest in runs[at + 1 :] for entry in rest))
        own = dict.fromkeys(each for entry in entries for each in entry.touched() if each.storage is None)
        given = [each for each in own if each in earlier or each.argument is not None]
        earlier.update(own)
        if gpu is None or not _suits(entries, given):
            result += entries
            continue
        written = {each for entry in entries for each in entry.written()}
        left = [each for each in own if each in written and (each in later or each in given)]
        fixed = {each: _fixed(each) for each in (*given, *left)}
        result += [_copy(fixed[each], each) for each in given]
        result.append(Entry(HostStep(_Graph(gpu, [each.moved(fixed) for each in entries]), changes=True), (), ()))
        result += [_copy(each, fixed[each]) for each in left]
    return result


def _hoisted(tape: Sequence[Entry]) -> Iterator[Entry]:
    """So that a dropout does not cut a run in two."""
    launches: list[Entry] = []
    for entry in tape:
        if not isinstance(entry.work, HostStep):
            launches.append(entry)
            continue
        if entry.work.label[0] not in _EARLY:
            yield from launches
            launches = []
        yield entry
    yield from launches


def _gpu_of(entry: Entry) -> GpuBackend[Any] | None:
    backend = isinstance(entry.work, Plan) and entry.work.route != "host" and entry.work.results[0].device._backend
    return backend if isinstance(backend, GpuBackend) else None


def _suits(entries: list[Entry], given: list[Buffer]) -> bool:
    is_recast = any(
        window.buffer in given and spec.dtype is not window.buffer.spec.dtype
        for entry in entries
        for window, spec in entry.arrays()
    )
    is_sparse = any(each.spec.span > 4 * each.spec.numel for each in given)
    writes_an_argument = any(each.argument is not None for entry in entries for each in entry.written())
    return len(entries) >= _FEWEST_LAUNCHES and not (is_recast or is_sparse or writes_an_argument)


def _fixed(buffer: Buffer) -> Buffer:
    spec = contiguous_spec(buffer.spec.device, buffer.spec.dtype, (buffer.spec.span,))
    return Buffer(spec, storage=allocate(Array, spec)._storage)


def _copy(target: Buffer, source: Buffer) -> Entry:
    spec = source.spec if source.storage else target.spec
    return Entry(plan_launch("copy", (spec,), (spec,)), (Window(target, 0),), (Window(source, 0),))


class _Graph:
    """Launches whose other memory is all given storages. It is recorded when first called, and again if those move."""

    def __init__(self, gpu: GpuBackend[Any], entries: list[Entry]) -> None:
        assembler = Assembler(0)
        assembler.commit()
        for entry in entries:
            assembler.add(entry)
        self._gpu, self._program = gpu, assembler.finish(None)
        self._storages: list[Storage] = [each.storage for each in assembler.handles if each.storage]
        self._written = {each.storage for entry in entries for each in entry.written() if each.storage}
        self._handles: list[Any] | None = None
        self._graph: GpuGraph | None = None

    def __call__(self) -> None:
        deferring.flush("a graph")
        handles = [each.handle for each in self._storages]
        if self._handles is None or list(map(id, handles)) != list(map(id, self._handles)):
            self._handles, self._graph = handles, self._recorded()
        for storage in self._written:
            storage.version += 1
        if self._graph:
            self._graph.replay()
        else:
            self._program()

    def _recorded(self) -> GpuGraph | None:
        """None if the driver cannot record one of the launches."""

        def launches() -> None:
            self._program()
            deferring.flush("a graph")

        deferring.witnesses.append(_ignore)  # so that the queue is improved the first time, which is the only one
        try:
            return self._gpu.record_graph(lambda: deferring.deferred(False, launches, (), None))
        except RuntimeError:
            return None
        finally:
            deferring.witnesses.remove(_ignore)


def _ignore(*_: object) -> None:
    return
