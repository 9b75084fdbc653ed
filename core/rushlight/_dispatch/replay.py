"""The hot path: allocate, launch, wrap. Every kernel that an op runs passes through here.

Where the C extension was built, `core/csrc/replay.c` does the work of `producer` and `writer` in half the time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Protocol

from rushlight._base.dtypes import Number
from rushlight._dispatch.array import Array, ArrayT, Storage, allocator, out_of_memory, wrap
from rushlight.plugin._backend import Launch
from rushlight.plugin._call import Spec

Converters = tuple[Callable[[Any], Number], ...]


class Produce(Protocol):
    """Launches a kernel that has one output. `arguments` are a (handle or number, offset) pair per input."""

    def __call__(self, cls: type[ArrayT], /, *arguments: Any) -> ArrayT: ...


def _refuse(spec: Spec, error: MemoryError) -> NoReturn:
    raise out_of_memory(spec) from error


def producer(launch: Launch | None, spec: Spec, new_handle: Callable[[], Any], /) -> Produce:
    """The replay of a launch into a new array. Without a launch, that stays uninitialised."""

    def produce(cls: type[ArrayT], /, *arguments: Any) -> ArrayT:
        try:
            handle = new_handle()
            if launch is not None:
                launch(handle, 0, *arguments)
        except MemoryError as error:
            _refuse(spec, error)
        return wrap(cls, Storage(handle, spec), spec)

    return produce


def writer(launch: Launch, spec: Spec, /) -> Callable[..., None]:
    """The replay of a launch into an existing array, whose (handle, offset) pair leads the arguments."""

    def write(*arguments: Any) -> None:
        try:
            launch(*arguments)
        except MemoryError as error:
            _refuse(spec, error)

    return write


try:
    from rushlight._dispatch._replay import configure
    from rushlight._dispatch._replay import producer as _producer
    from rushlight._dispatch._replay import writer as _writer
except ModuleNotFoundError:
    _producer, _writer = producer, writer
else:
    configure(Storage, Array, _refuse)


def blank(spec: Spec) -> Produce:
    """What makes uninitialised arrays of a dense spec, for a plan to keep."""
    return _producer(None, spec, allocator(spec))  # type: ignore[no-any-return]


class Plan:
    """A prepared launch that makes new arrays."""

    __slots__ = ("_blanks", "_launch", "converters", "results", "run")

    def __init__(self, launch: Launch, results: tuple[Spec, ...], converters: Converters) -> None:
        self._launch = launch
        self.run: Produce = _producer(launch, results[0], allocator(results[0]))
        self._blanks = tuple(map(blank, results)) if len(results) > 1 else ()
        self.results = results
        self.converters = converters
        """For each input, what makes a Python number fit to be its scalar."""

    def viewed(self, *results: Spec) -> Plan:
        """The same work, with the results' storages seen through other dense specs."""
        return Plan(self._launch, results, self.converters)

    def run_many(self, cls: type[ArrayT], *arguments: Any) -> tuple[ArrayT, ...]:
        """`run`, for a kernel that has several outputs."""
        arrays = []
        outputs: list[Any] = []
        for make in self._blanks or map(blank, self.results):
            arrays.append(array := make(cls))
            outputs += array._storage.handle, 0
        try:
            self._launch(*outputs, *arguments)
        except MemoryError as error:
            _refuse(self.results[0], error)
        return tuple(arrays)


class WritePlan:
    """A prepared launch into an existing array."""

    __slots__ = ("_launch", "converters", "run")

    def __init__(self, launch: Launch, target: Spec, converters: Converters) -> None:
        self._launch = launch
        self.run: Callable[..., None] = _writer(launch, target)
        self.converters = converters
