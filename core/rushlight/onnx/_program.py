"""An exported model, and its files."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rushlight._base import trees
from rushlight._base.extras import extra
from rushlight._dispatch.transfer import from_host, to_host
from rushlight._tensor import Tensor
from rushlight.plugin._device import CPU
from rushlight.serialization._replacing import replacing

if TYPE_CHECKING:
    from onnx import ModelProto
else:
    ModelProto = Any  # so that the annotations resolve without the extra

Destination = str | os.PathLike[str] | IO[bytes]

_MOST_BYTES = 2**31 - 2**20
"""What Protocol Buffers can hold, less room for the names and shapes of the weights."""

_ALIGNMENT = 2**16
"""Large arrays start at multiples of this in a data file, so that any system can map them."""


class ONNXProgram:
    """What `export` returns. It has its own copy of the weights."""

    def __init__(self, outline: ModelProto, arrays: Mapping[str, NDArray[Any]], weights: Collection[str]) -> None:
        self._outline, self._arrays, self._weights = outline, dict(arrays), weights
        self._session: Any = None

    @property
    def model_proto(self) -> ModelProto:
        """A new message with the whole model."""
        return self._proto(self._arrays, ())

    def __call__(self, *args: Any, **kwargs: Any) -> Sequence[Tensor]:
        """The outputs that ONNX Runtime gives for the tensors among the arguments."""
        self.initialize_inference_session()
        tensors = [each for each in trees.leaves((args, kwargs)) if isinstance(each, Tensor)]
        results = self._session.run(None, self._feeds([to_host(each) for each in tensors]))
        return tuple(from_host(Tensor, each, CPU) for each in results)

    def initialize_inference_session(self) -> None:
        """Start ONNX Runtime, unless that has been done."""
        if self._session is None:
            runtime = extra("onnxruntime", "onnx")
            options = runtime.SessionOptions()
            options.log_severity_level = 4  # what goes wrong is raised too
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
            self._session = runtime.InferenceSession(
                self._outline.SerializeToString(), options, ["CPUExecutionProvider"]
            )

    def release(self) -> None:
        """End the session of ONNX Runtime."""
        self._session = None

    def optimize(self) -> None:
        """Nothing: dead and repeated nodes are gone already, and a runtime folds the constants."""

    def save(
        self,
        destination: Destination,
        *,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
        external_data: bool | None = None,
    ) -> None:
        """Write to a path or a binary file. A path keeps its old contents until the new ones are whole.

        With `external_data`, or above 2 GB, the weights go beside it, into a file whose name ends in `.data`.
        Without `include_initializers`, they are inputs of the graph.
        """
        arrays = {
            name: each for name, each in self._arrays.items() if include_initializers or name not in self._weights
        }
        inputs = self._weights if keep_initializers_as_inputs else ()
        is_large = self._outline.ByteSize() + sum(each.nbytes for each in arrays.values()) > _MOST_BYTES
        if not isinstance(destination, str | os.PathLike):
            if is_large or external_data:
                raise ValueError("a model with external data, as any above 2 GB has, must be saved to a path")
            destination.write(self._proto(arrays, inputs).SerializeToString())
            return
        with ExitStack() as drafts:
            draft, data = drafts.enter_context(replacing(destination)), Path(f"{os.fspath(destination)}.data")
            if is_large or external_data:
                with drafts.enter_context(replacing(data)).open("wb") as file:
                    model = self._proto(arrays, inputs, (file, data.name))
            else:
                model = self._proto(arrays, inputs)
            draft.write_bytes(model.SerializeToString())

    def _feeds(self, inputs: Sequence[NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """What the outline takes."""
        names = [each.name for each in self._outline.graph.input if each.name not in self._arrays]
        if len(names) != len(inputs):
            raise TypeError(f"the model takes the tensors {names}, but got {len(inputs)}")
        return dict(zip(names, inputs, strict=True)) | self._arrays

    def _proto(
        self, arrays: Mapping[str, NDArray[Any]], inputs: Collection[str], data: tuple[IO[bytes], str] | None = None
    ) -> ModelProto:
        """The outline with some arrays as initialisers, of which some stay inputs too."""
        model = type(self._outline)()
        model.CopyFrom(self._outline)
        del model.graph.input[:]
        for each in self._outline.graph.input:
            if each.name in inputs or each.name not in arrays:
                model.graph.input.append(each)
            if (array := arrays.get(each.name)) is None:
                continue
            tensor = model.graph.initializer.add(
                name=each.name, data_type=each.type.tensor_type.elem_type, dims=array.shape
            )
            if data is None or not array.size:
                tensor.raw_data = array.tobytes()
                continue
            file, location = data
            file.write(bytes(-file.tell() % (_ALIGNMENT if array.nbytes >= _ALIGNMENT else 64)))
            tensor.data_location = tensor.EXTERNAL
            for key, value in ("location", location), ("offset", file.tell()), ("length", array.nbytes):
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.reshape(-1).view(np.uint8).data)
        return model
