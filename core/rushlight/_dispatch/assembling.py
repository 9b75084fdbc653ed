"""Writes a program for `core/csrc/program.c`: a straight line of calls, on registers that are each set once."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rushlight._base.purity import Impure
from rushlight._dispatch import _replay as native
from rushlight._dispatch.array import OutOfMemoryError, allocator, out_of_memory
from rushlight._dispatch.tape import Buffer, Entry, Variable, Window

MOST_INSTRUCTIONS = 8192


class Register(int):
    """An argument, or the result of an instruction. Any other operand is a constant."""

    __slots__ = ()


class Assembler:
    """Its first registers are the program's arguments."""

    def __init__(self, arguments: int) -> None:
        self._arguments = arguments
        self._instructions: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        self._known: dict[tuple[Any, ...], Register] = {}
        self._handles: dict[Buffer, Register] = {}
        self._words: Register | None = None
        self._sizes: list[int] = []
        """The elements of each launch, by which the function's callers get hot in their turn."""
        self._committed: int | None = None
        """The first instruction before which an argument or a generator may have changed."""

    def call(self, function: Callable[..., Any], *operands: object) -> Register:
        """Add an instruction. A result of NotImplemented declines the whole call."""
        if len(self._instructions) == MOST_INSTRUCTIONS:
            raise Impure
        self._instructions.append((function, operands))
        return Register(self._arguments + len(self._instructions) - 1)

    def once(self, function: Callable[..., Any], register: int, *constants: object) -> Register:
        """The same for a pure function of a register, unless it is there already."""
        if (key := (function, register, *constants)) not in self._known:
            self._known[key] = self.call(function, Register(register), *constants)
        return self._known[key]

    def storage(self, argument: int) -> Register:
        """That of an array that is an argument."""
        return self.once(native.storage_of, argument)

    def handle(self, buffer: Buffer) -> object:
        """A temporary is allocated when this is first asked for."""
        if (array := self._array(buffer)) is not None:
            return self.once(native.handle_of, self.storage(array))
        if buffer.constant is not None:
            return buffer.constant
        if buffer not in self._handles:
            self._handles[buffer] = self.call(allocator(buffer.spec))
        return self._handles[buffer]

    def offset(self, buffer: Buffer, shift: int) -> int:
        """Where a window starts in its storage."""
        if (array := self._array(buffer)) is None:
            return shift
        start = self.once(native.offset_of, array)
        return self.once(operator.add, start, shift) if shift else start

    def launches(self, tape: Iterable[Entry], versions: Mapping[int, int]) -> None:
        """Add those of a tape. Before the first that writes to an argument, the versions of the arguments advance."""
        has_written = False
        for entry in tape:
            operands = [each for operand in entry.outputs + entry.inputs for each in self._pair(operand)]
            if not has_written and (has_written := any(each.argument is not None for each in entry.written())):
                self._committed = self._committed or len(self._instructions)
                for argument, count in versions.items():
                    self.call(native.advance_version, self.storage(argument), count)
            self.call(entry.run, *operands)
            self._sizes.append(entry.call.outputs[0].numel if entry.call else 0)

    def _array(self, buffer: Buffer) -> int | None:
        """The register of an argument; or of random words, which are drawn when this is first asked for."""
        if buffer.source is None:
            return buffer.argument
        if self._words is None:
            self._words, self._committed = self.call(buffer.source), len(self._instructions)
        return self._words

    def _pair(self, operand: object) -> tuple[object, int]:
        if isinstance(operand, Window):
            return self.handle(operand.buffer), self.offset(*operand)
        return self.once(operand.converter, operand.argument) if isinstance(operand, Variable) else operand, 0

    def finish(self, result: object, largest: Buffer | None) -> native.Program:
        """The program that returns this. A launch that runs out of memory blames the largest of its buffers."""
        if type(result) is not Register or result < max(self._arguments + len(self._instructions) - 1, self._arguments):
            self.call(native.first, result)
        constants: list[object] = []
        last_uses = {self._arguments + at: at for at in range(len(self._instructions) - 1)}
        encoded = []
        for at, (function, operands) in enumerate(self._instructions):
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
        committed, spec = len(encoded) if self._committed is None else self._committed, largest and largest.spec

        def recover(error: BaseException, at: int) -> None:
            # While nothing has changed, the function can meet the fault again, and report it in its own words.
            if at < committed and isinstance(error, (IndexError, MemoryError, OutOfMemoryError)):
                return
            if spec and isinstance(error, MemoryError):
                raise out_of_memory(spec) from error
            raise error

        work = len(self._sizes), min(sum(self._sizes), sys.maxsize)
        return native.Program(self._arguments, tuple(constants), instructions, count, recover, *work)
