"""Writes a program for `core/csrc/program.c`: a straight line of calls, on registers that are each set once."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from rushlight._dispatch import _replay as native
from rushlight._dispatch.array import Array, OutOfMemoryError, Storage, allocator, out_of_memory
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.tape import Buffer, Entry, HostStep, Variable, Window
from rushlight.plugin._call import Scalar, Spec


class Register(int):
    """An argument, or the result of an instruction. Any other operand is a constant."""

    __slots__ = ()


class Assembler:
    """Its first registers are the program's arguments: arrays and numbers, unless a subclass has other ways."""

    def __init__(self, arguments: int) -> None:
        self._arguments = arguments
        self.instructions: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self._known: dict[tuple[Any, ...], Register] = {}
        self.handles: dict[Buffer, Register] = {}
        self._arrays: dict[Buffer, Register] = {}
        """Those that steps of the host have given."""
        self._sizes: list[int] = []
        """The elements of each launch, by which the function's callers get hot in their turn."""
        self._largest: Spec | None = None
        self._committed: int | None = None
        """The first instruction before which something may have changed."""

    def call(self, function: Callable[..., Any], *operands: object) -> Register:
        """Add an instruction. A result of NotImplemented declines the whole call."""
        self.instructions.append((function, operands))
        return Register(self._arguments + len(self.instructions) - 1)

    def once(self, function: Callable[..., Any], register: int, *constants: object) -> Register:
        """The same for a pure function of a register, unless it is there already."""
        if (key := (function, register, *constants)) not in self._known:
            self._known[key] = self.call(function, Register(register), *constants)
        return self._known[key]

    def commit(self) -> None:
        """From here on the call cannot be declined."""
        self._committed = len(self.instructions) if self._committed is None else self._committed

    def storage(self, buffer: Buffer) -> object:
        """That of a buffer. A temporary gets one when this is first asked for."""
        if (array := self._arrays.get(buffer, buffer.argument)) is not None:
            return self.once(native.storage_of, array)
        return buffer.storage or self.once(native.storage, self.handle(buffer), buffer.spec, False, 0)

    def handle(self, buffer: Buffer) -> Register:
        """A temporary is allocated when this is first asked for."""
        if buffer not in self.handles:
            self.handles[buffer] = self._first_handle(buffer)
        return self.handles[buffer]

    def offset(self, buffer: Buffer, shift: int) -> int:
        """Where a window starts in its storage."""
        if (start := self._start(buffer)) is None:
            return shift
        return self.once(operator.add, start, shift) if shift else start

    def array(self, cls: type[Array], window: Window, spec: Spec) -> Register:
        """A new one over a window."""
        storage, offset = self._seen_as(window, spec)
        return self.call(native.array, cls, storage, spec, offset)

    def add(self, entry: Entry) -> None:
        """The instructions for an entry."""
        if isinstance(work := entry.work, HostStep):
            arrays = [self.array(work.array_class, *each) for each in zip(entry.inputs, work.specs, strict=True)]  # type: ignore[arg-type]
            self._arrays.update(dict.fromkeys(entry.written(), self.call(work.function, *arrays)))
            if work.changes:
                self.commit()
            return
        operands = zip(entry.outputs + entry.inputs, work.call.outputs + work.call.inputs, strict=True)
        self._launch(work, [each for operand in operands for each in self._pair(*operand)])
        self._sizes.append(work.results[0].numel)
        self._largest = max(self._largest or work.results[0], *work.results, key=operator.attrgetter("numel"))

    def finish(self, result: object, for_queue: native.Program | None = None) -> native.Program:
        """The program that returns this. If that runs out of memory, it blames the largest result of a launch."""
        if type(result) is not Register or result < max(self._arguments + len(self.instructions) - 1, self._arguments):
            self.call(native.first, result)
        constants: list[object] = []
        last_uses = {self._arguments + at: at for at in range(len(self.instructions) - 1)}
        encoded = []
        for at, (function, operands) in enumerate(self.instructions):
            numbers = []
            for each in operands:
                if type(each) is not Register:
                    constants.append(each)
                elif each in last_uses:
                    last_uses[each] = at
                numbers.append(each if type(each) is Register else -len(constants))
            encoded.append((function, tuple(numbers), list[int]()))
        for register, at in last_uses.items():
            encoded[at][2].append(register)
        instructions = tuple((function, numbers, tuple(releases)) for function, numbers, releases in encoded)
        count = sum(len(numbers) + len(releases) for _, numbers, releases in encoded)
        committed, spec = len(encoded) if self._committed is None else self._committed, self._largest

        def recover(error: BaseException, at: int) -> None:
            # While nothing has changed, the function can meet the fault again, and report it in its own words.
            if at < committed and isinstance(error, (IndexError, MemoryError, OutOfMemoryError)):
                return
            if spec and isinstance(error, MemoryError):
                raise out_of_memory(spec) from error
            raise error

        work = len(self._sizes), min(sum(self._sizes), sys.maxsize), spec.numel if spec else 0
        return native.Program(self._arguments, tuple(constants), instructions, count, recover, *work, for_queue)

    def _first_handle(self, buffer: Buffer) -> Register:
        if buffer.is_temporary and buffer not in self._arrays:
            return self.call(native.new_handle, allocator(buffer.spec), buffer.spec)
        return self.call(native.handle_of, self.storage(buffer))

    def _start(self, buffer: Buffer) -> Register | None:
        array = self._arrays.get(buffer, buffer.argument)
        return None if array is None else self.once(native.offset_of, array)

    def _number(self, variable: Variable) -> Register:
        assert variable.converter is not None
        return self.once(variable.converter, variable.argument)

    def _launch(self, plan: Plan, pairs: list[object]) -> None:
        self.call(plan.start, *pairs)

    def _seen_as(self, window: Window, spec: Spec) -> tuple[object, int]:
        """A storage and an offset. Under another dtype than its buffer's, a window counts from the very start."""
        storage = self.storage(window.buffer)
        if spec.dtype is window.buffer.spec.dtype:
            return storage, self.offset(*window)
        return self.call(_reinterpreted, storage, spec), window.shift

    def _pair(self, operand: object, spec: Spec | Scalar) -> tuple[object, int]:
        if not (isinstance(operand, Window) and isinstance(spec, Spec)):
            return self._number(operand) if isinstance(operand, Variable) else operand, 0
        if spec.dtype is operand.buffer.spec.dtype:
            return self.handle(operand.buffer), self.offset(*operand)
        storage, offset = self._seen_as(operand, spec)
        return self.call(native.handle_of, storage), offset


def _reinterpreted(storage: Storage, spec: Spec) -> Storage:
    if (alias := storage.reinterpreted(spec.dtype)) is None:
        raise RuntimeError(f"memory of {storage.spec.dtype} is not aligned to be viewed as {spec.dtype}")
    return alias
