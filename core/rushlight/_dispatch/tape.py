"""A record of launches, in which memory goes by name: that of an argument, or of a temporary."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from rushlight._base.dtypes import Number
from rushlight._base.purity import Impure
from rushlight._dispatch.array import Array, Input, Storage, wrap
from rushlight._dispatch.interpreters import Interpreter, Purpose, thread
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.transfer import all_true
from rushlight.plugin._call import Call, Spec

T = TypeVar("T")

MOST_LAUNCHES = 1024


class Buffer:
    """A storage's part in a tape."""

    __slots__ = ("__weakref__", "argument", "constant", "source", "spec", "unknown", "written")

    def __init__(self, spec: Spec, argument: int | None = None) -> None:
        self.spec = spec
        """A temporary's, by which it is allocated."""
        self.argument = argument
        self.constant: Any = None
        """The handle of a table that nobody can write to."""
        self.source: Callable[[], object] | None = None
        """What gives an array of random words, or NotImplemented."""
        self.unknown = argument is not None
        """Whether its values depend on the arguments."""
        self.written = 0
        """How many elements launches have written to it."""


class Offset:
    """So many elements past an argument's own offset, which is not known. All that it can do is to grow."""

    __slots__ = ("buffer", "shift")

    def __init__(self, buffer: Buffer, shift: int = 0) -> None:
        self.buffer, self.shift = buffer, shift

    def __add__(self, shift: int) -> Offset:
        return Offset(self.buffer, self.shift + shift)

    def _refuse(self, *_: object) -> NoReturn:
        raise Impure

    __bool__ = __eq__ = __hash__ = __index__ = _refuse


class Window(NamedTuple):
    """Where an operand starts: in a temporary, or from an argument's offset on."""

    buffer: Buffer
    shift: int


class Variable(NamedTuple):
    """A number that is an argument, and what makes it fit for a kernel."""

    argument: int
    converter: Callable[[Any], Number]


class Entry(NamedTuple):
    """A prepared launch and its operands. One without a call is a check, which returns NotImplemented if it fails."""

    run: Callable[..., object]
    call: Call | None
    native: bool
    outputs: tuple[Window, ...]
    inputs: tuple[Window | Variable | Number, ...]

    def read(self) -> Iterator[Buffer]:
        """The buffers of its inputs."""
        return (each.buffer for each in self.inputs if isinstance(each, Window))

    def written(self) -> Iterator[Buffer]:
        """Those of its outputs."""
        return (each.buffer for each in self.outputs)


class Recorder(Interpreter):
    """Writes a tape of what is done to stand-ins.

    A launch that does not depend on them really runs, for it may be filling a cache; or not be the op's at all, but a
    signal handler's.
    """

    def __init__(self) -> None:
        self.tape: list[Entry] = []
        self.buffers: weakref.WeakKeyDictionary[Storage, Buffer] = weakref.WeakKeyDictionary()
        self.variables: dict[int, int] = {}
        """The argument that each stand-in for a number is, by its id."""
        self.words: Buffer | None = None
        self.complete = True
        """Whether the tape holds all that has happened."""

    def stand_in(self, spec: Spec, argument: int) -> tuple[Storage, Any]:
        """A storage and an offset for an argument. Nothing can be learnt from them."""
        storage = Storage(object(), None)  # type: ignore[arg-type]
        self.buffers[storage] = buffer = Buffer(spec, argument)
        return storage, Offset(buffer)

    def drawn(self, spec: Spec, source: Callable[[], object]) -> Array:
        """A stand-in for random words, which a program gets from `source`. It does that at most once."""
        if self.words:
            raise Impure
        storage = Storage(object(), None)  # type: ignore[arg-type]
        self.words = self.buffers[storage] = Buffer(spec)
        self.words.source, self.words.unknown = source, True
        return wrap(Array, storage, spec, Offset(self.words))  # type: ignore[arg-type]

    def draw(self, sample: Callable[[int], Array], count: int) -> Array:
        if thread.entries:
            raise Impure
        with self:
            return sample(count)

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        numbers = zip(inputs[::-1], plan._converters[::-1], strict=False)
        operands = [self._window(each) if isinstance(each, Array) else self._number(each, by) for each, by in numbers]
        entry = Entry(
            plan._prepared, plan.call, plan.route == "native", tuple(map(self._window, outputs)), tuple(operands[::-1])
        )
        self._note(entry)
        unknown = any(each.unknown for each in (*entry.read(), *entry.written())) or Variable in map(type, operands)
        for buffer, spec in zip(entry.written(), plan.call.outputs, strict=True):
            buffer.unknown |= unknown
            buffer.written += spec.numel
        if not unknown:
            plan.launch(outputs, inputs)

    def access(self, purpose: Purpose, array: Array, proceed: Callable[[Array], T]) -> T:
        if not (window := self._window(array)).buffer.unknown:
            self.complete = False
            return super().access(purpose, array, proceed)
        if proceed is not all_true:
            raise Impure
        self._note(Entry(_check(array._spec), None, False, (), (window,)))
        return True  # type: ignore[return-value]

    def _note(self, entry: Entry) -> None:
        sources = [*entry.read(), *(entry.written() if entry.call and entry.call.kernel.updates else ())]
        defined = all(each.written or each.unknown or not each.spec.numel for each in sources)
        self.complete &= defined and len(self.tape) < MOST_LAUNCHES
        if self.complete:
            self.tape.append(entry)

    def _window(self, array: Array) -> Window:
        storage, offset = array._storage.root, cast("int | Offset", array._offset)
        if (buffer := self.buffers.get(storage)) is None:
            buffer = self.buffers[storage] = Buffer(storage.spec)
            if not (storage.writable or storage.shared):
                buffer.constant, buffer.written = storage.handle, storage.spec.numel
        is_placed = (
            offset.buffer is buffer
            if isinstance(offset, Offset)
            else not (buffer.source or buffer.argument is not None)
        )
        self.complete &= storage is array._storage and is_placed
        if buffer.unknown and not self.complete:
            raise Impure
        return Window(buffer, offset.shift if isinstance(offset, Offset) else offset)

    def _number(self, value: Number, converter: Callable[[Any], Number]) -> Variable | Number:
        if id(value) in self.variables:
            return Variable(self.variables[id(value)], converter)
        if self.variables and value != value:  # it was computed from a stand-in
            raise Impure
        return converter(value)


def _check(spec: Spec) -> Callable[[Any, int], object]:
    return lambda handle, offset: all_true(wrap(Array, Storage(handle, spec), spec, offset)) or NotImplemented
