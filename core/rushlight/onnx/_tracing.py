"""Runs a model once, leaves it as it was, and turns its tape into a trace."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray

from rushlight._autograd.mode import no_grad
from rushlight._base import purity, trees
from rushlight._dispatch.freezing import Freezer
from rushlight._dispatch.tape import Buffer, Entry, HostStep, Window
from rushlight._ops.creation.data import tensor
from rushlight._tensor import Tensor
from rushlight.compiler._exporting import exporting
from rushlight.compiler._recording import Place, Recording
from rushlight.nn.modules.module import Module
from rushlight.onnx._composites import Summarising
from rushlight.onnx._layouts import Layout
from rushlight.onnx._lowering import Lowering, Summary
from rushlight.onnx._traces import Access, Source, Step, Trace
from rushlight.onnx._weights import Weights, real_array
from rushlight.onnx.errors import OnnxExporterError, UnsupportedOperatorError
from rushlight.plugin._call import Spec
from rushlight.random import fork_rng

_CONTAINERS = dict, OrderedDict, list, set


@contextmanager
def evaluating(model: object) -> Iterator[None]:
    """A block in which a module is in evaluation mode. Each of its parts then gets its own mode back."""
    modes = {each: each.training for each in model.modules()} if isinstance(model, Module) else {}
    if not (isinstance(model, Module) and any(modes.values())):
        yield
        return
    try:
        model.eval()
        yield
    finally:
        for module, training in modes.items():  # by `train`, which may undo work of its own, and parents first
            if module.training != training:
                module.train(training)


class Tracer:
    """Traces `call(*tensors)`, which runs a model."""

    def __init__(self, model: object, call: Callable[..., Any], *, fixed_weights: bool) -> None:
        self.weights = Weights(model)
        self._modules = list(model.modules()) if isinstance(model, Module) else []
        self._call, self._fixed_weights = call, fixed_weights

    def trace(self, inputs: Sequence[Tensor]) -> tuple[Trace, list[NDArray[Any]]]:
        """That of a call on tensors that it may change, and the results. The model's own errors pass through."""
        lowerings: list[Lowering] = []
        results: list[Tensor] = []

        def lowered(*tensors: Tensor) -> list[Tensor]:
            freezer: Freezer = purity.state.capture.freezer
            lowerings.append(Lowering(freezer, fixed_weights=self._fixed_weights))
            with lowerings[0], Summarising(lowerings[0]):
                results.extend(_tensors(self._call(*tensors)))
            return results

        shapes = tuple(tuple(each.shape) for each in inputs)
        try:
            with self._exporting():
                recording = Recording(lowered, inputs, apart=True)
        finally:
            changed = lowerings[0].restore() if lowerings else set()
        if reason := lowerings[0].refusal or recording.freezer.refusal or recording.freezer.obstacle:
            raise UnsupportedOperatorError(f"cannot export to ONNX: {reason}")
        if not results:
            raise OnnxExporterError("cannot export to ONNX: the model returns no tensor")
        trace = _Transcriber(self.weights, changed).trace(recording, lowerings[0], shapes)
        return trace, [real_array(each) for each in results]

    @contextmanager
    def _exporting(self) -> Iterator[None]:
        with ExitStack() as stack, no_grad(), fork_rng():
            stack.callback(exporting.assign(format="onnx"))
            stack.callback(purity.state.assign(is_translated=True))
            for module in self._modules:  # which may keep a table, or its last result
                for members in vars(module), *[each for each in vars(module).values() if type(each) in _CONTAINERS]:
                    stack.callback(_refill, members, members.copy())
            yield


def _refill(members: Any, original: Any) -> None:
    members.clear()
    (members.extend if isinstance(members, list) else members.update)(original)


def _tensors(result: object) -> Iterator[Tensor]:
    for leaf in trees.leaves(result):
        if isinstance(leaf, Tensor):
            if leaf.dtype.is_complex:
                raise UnsupportedOperatorError("cannot export a complex result to ONNX: return its view_as_real()")
            yield leaf.detach().resolve_neg()
        elif isinstance(leaf, int | float):
            yield tensor(leaf)
        elif dataclasses.is_dataclass(leaf):
            yield from _tensors([getattr(leaf, each.name) for each in dataclasses.fields(leaf)])
        elif leaf is not None:
            raise OnnxExporterError(f"cannot export to ONNX: the model returns a {type(leaf).__name__}")


class _Transcriber:
    """Numbers the buffers in the order of their first use. A complex one counts as its real and imaginary parts."""

    def __init__(self, weights: Weights, changed: set[Buffer]) -> None:
        self._weights, self._changed = weights, changed
        self._numbers: dict[Hashable, int] = {}
        self._sources: list[Source] = []
        self._constants: dict[int, list[NDArray[Any]]] = {}

    def trace(self, recording: Recording, lowering: Lowering, shapes: tuple[tuple[int, ...], ...]) -> Trace:
        places = [each for each in recording.outputs if isinstance(each, Place)]
        live, needed = {each.window.buffer for each in places}, []
        for position, entry in reversed(list(enumerate(recording.tape))):
            if not live.isdisjoint(entry.written()):
                live.update(entry.read())
                needed.append((entry, lowering.origin(position)))
        steps = tuple(self._step(*each) for each in reversed(needed))
        results = tuple(self._access(*each, "a result") for each in places)
        return Trace(steps, tuple(self._sources), results, shapes, self._constants)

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
