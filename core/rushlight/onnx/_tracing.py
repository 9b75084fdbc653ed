"""Runs a model once, leaves it as it was, and turns its tape into a trace."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray

from rushlight._autograd.mode import no_grad
from rushlight._base import purity, trees
from rushlight._dispatch.freezing import Freezer
from rushlight._dispatch.tape import Buffer
from rushlight._ops.creation.data import tensor
from rushlight._tensor import Tensor
from rushlight.compiler._exporting import exporting
from rushlight.compiler._recording import Recording
from rushlight.nn.modules.module import Module
from rushlight.onnx._composites import Summarising
from rushlight.onnx._lowering import Lowering
from rushlight.onnx._traces import Trace
from rushlight.onnx._transcribing import Transcriber
from rushlight.onnx._weights import Weights, real_array
from rushlight.onnx.errors import OnnxExporterError, UnsupportedOperatorError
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
                replaced = self._replaced(recording.freezer)
        finally:
            changed = lowerings[0].restore() if lowerings else set()
        if reason := lowerings[0].refusal or recording.freezer.refusal or recording.freezer.obstacle:
            raise UnsupportedOperatorError(f"cannot export to ONNX: {reason}")
        if not results:
            raise OnnxExporterError("cannot export to ONNX: the model returns no tensor")
        trace = Transcriber(recording, self.weights, changed | replaced).trace(lowerings[0].origin, shapes)
        return trace, [real_array(each) for each in results]

    def _replaced(self, freezer: Freezer) -> set[Buffer]:
        """The model's buffers that a call has assigned other values to, as in `self.count = self.count + 1`."""
        named = self._modules[0].named_buffers() if self._modules else ()
        old = [self.weights.tensors[name] for name, each in named if self.weights.is_outdated(name, each)]
        return {buffer for each in old if (buffer := freezer.find(each._storage))}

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
