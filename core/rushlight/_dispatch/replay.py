"""The hot path: allocate, launch, wrap. Every kernel that an op runs passes through here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._dispatch.array import ArrayT, Storage, allocate, allocator, out_of_memory
from rushlight._dtypes import Number
from rushlight.plugin._backend import Launch
from rushlight.plugin._call import Spec

_new = object.__new__

Converters = tuple[Callable[[Any], Number], ...]


class Plan:
    """A prepared launch that makes new arrays. `arguments` are a (handle or number, offset) pair per input."""

    __slots__ = ("_allocate", "_launch", "_result", "converters", "results")

    def __init__(self, launch: Launch, results: tuple[Spec, ...], converters: Converters) -> None:
        self._launch = launch
        self._result = results[0]
        self._allocate = allocator(results[0])
        self.results = results
        self.converters = converters
        """For each input, what makes a Python number fit to be its scalar."""

    def viewed(self, *results: Spec) -> Plan:
        """The same work, with the results' storages seen through other dense specs."""
        return Plan(self._launch, results, self.converters)

    def run(self, cls: type[ArrayT], *arguments: Any) -> ArrayT:
        """Launch a kernel that has one output."""
        spec = self._result
        try:
            handle = self._allocate()
            self._launch(handle, 0, *arguments)
        except MemoryError as error:
            raise out_of_memory(spec) from error
        # Storage() and wrap(), written out: the two calls would add a fifth to a small op.
        storage = _new(Storage)
        storage.handle = handle
        storage.spec = spec
        storage.writable = True
        storage.shared = storage.watched = False
        storage.version = 0
        array = _new(cls)
        array._storage = storage
        array._spec = spec
        array._offset = 0
        return array

    def run_many(self, cls: type[ArrayT], *arguments: Any) -> tuple[ArrayT, ...]:
        """Launch a kernel that has several outputs."""
        arrays = tuple(allocate(cls, spec) for spec in self.results)
        try:
            self._launch(*(part for array in arrays for part in (array._storage.handle, 0)), *arguments)
        except MemoryError as error:
            raise out_of_memory(self._result) from error
        return arrays


class WritePlan:
    """A prepared launch into an existing array, whose (handle, offset) pair leads the `arguments`."""

    __slots__ = ("_launch", "_target", "converters")

    def __init__(self, launch: Launch, target: Spec, converters: Converters) -> None:
        self._launch = launch
        self._target = target
        self.converters = converters

    def run(self, *arguments: Any) -> None:
        """Launch the kernel."""
        try:
            self._launch(*arguments)
        except MemoryError as error:
            raise out_of_memory(self._target) from error
