"""Turns a tape into a trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rushlight._dispatch.tape import Buffer, Entry, HostStep, Window
from rushlight.compiler._recording import Place, Recording
from rushlight.onnx._layouts import Layout
from rushlight.onnx._lowering import Summary
from rushlight.onnx._traces import Access, Source, Step, Trace
from rushlight.onnx._weights import Weights
from rushlight.onnx.errors import UnsupportedOperatorError
from rushlight.plugin._call import Spec


class Transcriber:
    """Numbers the buffers in the order of their first use. A complex one counts as its real and imaginary parts."""

    def __init__(self, recording: Recording, weights: Weights, changed: set[Buffer]) -> None:
        self._recording, self._weights, self._changed = recording, weights, changed
        self._writes = Counter(buffer for entry in recording.tape for buffer in entry.written())
        self._filled: dict[Buffer, NDArray[Any]] = {}
        for entry in recording.tape:
            if (number := self._filling(entry)) is not None:
                self._filled[entry.outputs[0].buffer] = number
        self._numbers: dict[Hashable, int] = {}
        self._sources: list[Source] = []
        self._constants: dict[int, list[NDArray[Any]]] = {}

    def trace(self, origin: Callable[[int], str], shapes: tuple[tuple[int, ...], ...]) -> Trace:
        """Without the entries that no result depends on."""
        recording = self._recording
        places = [each for each in recording.outputs if isinstance(each, Place)]
        live, needed = {each.window.buffer for each in places}, []
        for position, entry in reversed(list(enumerate(recording.tape))):
            if any(each in live and each not in self._filled for each in entry.written()):
                live.update(entry.read())
                needed.append((entry, origin(position)))
        steps = tuple(self._step(*each) for each in reversed(needed))
        results = tuple(self._access(*each, "a result") for each in places)
        return Trace(steps, tuple(self._sources), results, shapes, self._constants)

    def _filling(self, entry: Entry) -> NDArray[Any] | None:
        """The number that an entry puts into a temporary of one element, if nothing else is ever put there."""
        if not (entry.call and entry.call.kernel.name == "copy"):
            return None
        buffer, source = entry.outputs[0].buffer, entry.inputs[0]
        if (
            buffer.spec.numel != 1
            or buffer.spec.dtype.is_complex
            or not buffer.is_temporary
            or self._writes[buffer] > 1
        ):
            return None
        number = self._cell(source.buffer) if isinstance(source, Window) else [source]
        with np.errstate(over="ignore", invalid="ignore"):
            return None if number is None else np.asarray(number).astype(buffer.spec.dtype.numpy)

    def _cell(self, buffer: Buffer) -> NDArray[Any] | None:
        """The one element of a buffer that only ever holds a number, and is no weight.

        An op may keep such a one with its plan, so whether it is on the tape, and who shares it, is left to chance.
        """
        if (storage := buffer.storage) is None:
            return self._filled.get(buffer)
        is_cell = buffer.spec.numel == 1 and not (self._writes[buffer] or buffer.spec.dtype.is_complex)
        return self._weights.elements(storage) if is_cell and not self._weights.holding(storage, 0, 1) else None

    def _step(self, entry: Entry, origin: str) -> Step:
        work, operands = entry.work, entry.outputs + entry.inputs
        specs: Sequence[Any]
        if not isinstance(work, HostStep):
            name, attributes, dtype = work.call.kernel.name, tuple(work.call.attributes.items()), work.call.dtype
            specs = [each for each in work.call.outputs + work.call.inputs if isinstance(each, Spec)]
        elif isinstance(work.label, Summary):
            (name, attributes), specs, dtype = work.label, work.specs, work.specs[0].dtype
        elif work.label[0] == "move":
            name, attributes, specs, dtype = (
                "copy",
                (),
                [entry.outputs[0].buffer.spec, *work.specs],
                work.specs[0].dtype,
            )
        else:
            raise UnsupportedOperatorError(f"cannot export to ONNX: {origin} is work of the host")
        if any(each.dtype.is_complex for each in specs):
            raise UnsupportedOperatorError(f"cannot export to ONNX: {origin} needs '{name}' of complex numbers")
        supply = iter(specs)
        found: Any = [
            self._access(each, next(supply), origin) if isinstance(each, Window) else each for each in operands
        ]
        count = len(entry.outputs)
        return Step(name, dtype, tuple(found[:count]), tuple(found[count:]), attributes, origin)

    def _access(self, window: Window, spec: Spec, origin: str) -> Access:
        (buffer, offset), name = window, None
        if buffer.spec.dtype.to_real() is not spec.dtype:
            raise UnsupportedOperatorError(f"cannot export to ONNX: {origin} views {buffer.spec.dtype} as {spec.dtype}")
        parts, length = 1 + buffer.spec.dtype.is_complex, buffer.spec.numel
        if buffer.storage:
            name = self._weights.holding(buffer.storage, offset // parts, (offset + spec.span - 1) // parts + 1)
        if (cell := self._cell(buffer)) is not None:
            self._constants[len(self._sources)] = [cell]
            self._sources.append(Source(spec.dtype, 1, is_constant=True))
            return Access(len(self._sources) - 1, Layout(spec.shape, spec.strides))
        if name:
            weight = self._weights.tensors[name]
            offset, length = offset - parts * weight._offset, weight.numel()
        number = self._numbers.setdefault((buffer, name), len(self._sources))
        if number == len(self._sources):
            if buffer.storage and not name:
                self._constants[number] = [self._weights.elements(buffer.storage)]
            is_constant, is_changed = number in self._constants, buffer in self._changed
            self._sources.append(Source(spec.dtype, parts * length, buffer.argument, name, is_constant, is_changed))
        return Access(number, Layout(spec.shape, spec.strides, offset))
