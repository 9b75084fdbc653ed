"""`export`: from PyTorch's arguments to a checked program."""

from __future__ import annotations

import enum
import inspect
import itertools
import os
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from rushlight._base import trees
from rushlight._base.extras import extra
from rushlight._tensor import Tensor
from rushlight.export import ExportedProgram
from rushlight.nn.modules.module import Module
from rushlight.onnx._axes import Marks, Symbol, marks_of, per_tensor, symbols_of
from rushlight.onnx._fitting import fitted
from rushlight.onnx._printing import Declaration
from rushlight.onnx._program import Destination, ONNXProgram
from rushlight.onnx._tracing import Tracer, evaluating
from rushlight.onnx.errors import OnnxExporterWarning, UnsupportedOperatorError

_DEFAULT_OPSET, _OLDEST_OPSET = 20, 11


class TrainingMode(enum.Enum):
    """Whether a model is exported in evaluation mode, in the mode that it is in, or for training."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


def export(
    model: Callable[..., Any] | ExportedProgram,
    args: Any = (),
    f: Destination | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool = True,
    dynamic_shapes: Any = None,
    custom_translation_table: Mapping[Any, Any] | None = None,
    report: bool = False,
    optimize: bool = True,
    verify: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: str | os.PathLike[str] = ".",
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    training: object = TrainingMode.EVAL,
    operator_export_type: object = None,
    do_constant_folding: bool = True,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: bool | Collection[type[Module]] = False,
    autograd_inlining: bool = True,
) -> ONNXProgram:
    """Translate `model(*args, **kwargs)` to ONNX, and save it to `f` if that is given. The model stays as it was.

    The tensors among the arguments are the inputs. Their sizes are fixed, but for the axes that `dynamic_axes` or
    `dynamic_shapes` name. What cannot be exported raises `OnnxExporterError`, and nothing is written.
    """
    opset = _opset(opset_version)
    mode = getattr(training, "name", "TRAINING" if training else "EVAL")
    if mode == "TRAINING" or custom_translation_table:
        raise NotImplementedError("onnx.export does not support TrainingMode.TRAINING or a custom_translation_table")
    if not (f is None or isinstance(f, str | os.PathLike) or hasattr(f, "write")):
        raise TypeError(f"f must be a path or a binary file, but got {type(f).__name__}")
    if isinstance(model, ExportedProgram):
        args, kwargs = model.example_inputs if isinstance(args, tuple) and not (args or kwargs) else (args, kwargs)
        dynamic_shapes = model._dynamic_shapes if dynamic_shapes is None and not dynamic_axes else dynamic_shapes
        model = model._module
    if not callable(model):
        raise TypeError(f"the model must be a module or a function, but got {type(model).__name__}")
    args = tuple(args) if type(args) is tuple or (dynamo and type(args) is list) else (args,)
    if not dynamo and kwargs is None and args and type(args[-1]) is dict:
        args, kwargs = args[:-1], args[-1]

    arguments = _Arguments(model, args, dict(kwargs or {}))
    inputs = arguments.names(input_names)
    symbols = symbols_of(arguments.marks(inputs, dynamic_axes, dynamic_shapes), arguments.tensors, inputs)
    declare = partial(_declarations, inputs, output_names, dynamic_axes or {})
    with evaluating(model) if mode == "EVAL" else nullcontext():
        tracer = Tracer(model, arguments.call, fixed_weights=export_params)
        program = fitted(tracer, arguments.tensors, symbols, opset, declare)
    if verbose:
        print(extra("onnx", "onnx").printer.to_text(program._outline))
    if f is not None:
        program.save(f, include_initializers=export_params, keep_initializers_as_inputs=keep_initializers_as_inputs)
    return program


def _opset(version: int | None) -> int:
    newest = extra("onnx", "onnx").defs.onnx_opset_version()
    if version is None:
        return _DEFAULT_OPSET
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise ValueError(f"Unsupported ONNX opset version: {version!r}. There are {_OLDEST_OPSET} to {newest}.")
    if version < _OLDEST_OPSET:
        warnings.warn(f"opset {version} is too old, so {_OLDEST_OPSET} is used", OnnxExporterWarning, 3)
    return max(version, _OLDEST_OPSET)


def _named(side: str, given: Sequence[str] | None, defaults: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names that are given, as far as they are needed, and then the defaults."""
    if isinstance(given, str) or not all(isinstance(each, str) and each for each in given or ()):
        raise TypeError(f"{side}_names must be a list of names, but got {given!r}")
    names = list(given or ())[: len(defaults)]
    if len({*names, *taken}) < len(names) + len(taken):
        raise ValueError(f"the names of the inputs and outputs must differ, but got {[*taken, *names]}")
    for name in defaults[len(names) :]:
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def _declarations(
    inputs: list[str],
    output_names: Sequence[str] | None,
    dynamic_axes: Mapping[str, Any],
    symbols: Sequence[Symbol],
    count: int,
) -> tuple[list[Declaration], list[Declaration]]:
    """Those of the inputs, and of so many outputs."""
    outputs = _named(
        "output", output_names, ["output"] if count == 1 else [f"output_{at}" for at in range(count)], inputs
    )
    if unknown := [each for each in dynamic_axes if each not in inputs + outputs]:
        warnings.warn(f"dynamic_axes names {unknown}, but there are only {inputs + outputs}", OnnxExporterWarning, 5)
    axes = [axis for symbol in symbols for axis in symbol.axes]
    return (
        [(name, {each.dim: each.name for each in axes if each.input == at}) for at, name in enumerate(inputs)],
        [(name, _output_axes(dynamic_axes.get(name))) for name in outputs],
    )


def _output_axes(given: object) -> dict[int, str]:
    return (
        {dim: str(getattr(name, "__name__", name)) for dim, name in given.items()} if isinstance(given, Mapping) else {}
    )


class _Arguments:
    """Those of the example call. Its tensors are the inputs of the graph, and all else is fixed."""

    def __init__(self, model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._model = model
        self._leaves, self._structure = trees.flatten((args, kwargs))
        self.tensors = [each for each in self._leaves if isinstance(each, Tensor)]
        self._by_name = dict(zip(_parameter_names(model), args, strict=False)) | kwargs
        if any(each.dtype.is_complex for each in self.tensors):
            raise UnsupportedOperatorError("cannot export a complex input to ONNX: pass its view_as_real()")

    def call(self, *tensors: Tensor) -> Any:
        """Run the model on other tensors."""
        supply = iter(tensors)
        args, kwargs = self._structure.unflatten(
            next(supply) if isinstance(each, Tensor) else each for each in self._leaves
        )
        return self._model(*args, **kwargs)

    def names(self, given: Sequence[str] | None) -> list[str]:
        """Those of the inputs: by default, after the model's parameters."""
        if given and not isinstance(given, str) and len(given) == len(self._leaves):  # it names what is no tensor too
            given = [name for name, leaf in zip(given, self._leaves, strict=True) if isinstance(leaf, Tensor)]
        return _named("input", given, [each for item in self._by_name.items() for each in _paths(*item)])

    def marks(self, names: Sequence[str], dynamic_axes: Mapping[str, Any] | None, dynamic_shapes: Any) -> list[Marks]:
        """What is said of the axes of each input."""
        lists_axes = dynamic_shapes is None
        given = (
            [(dynamic_axes or {}).get(each) for each in names]
            if lists_axes
            else per_tensor(dynamic_shapes, self._by_name)
        )
        triples = zip(given, self.tensors, names, strict=True)
        return [marks_of(each, tensor.ndim, name, lists_axes=lists_axes) for each, tensor, name in triples]


def _parameter_names(model: Callable[..., Any]) -> Iterator[str]:
    """One for each positional argument, without end."""
    try:
        parameters = list(inspect.signature(model.forward if isinstance(model, Module) else model).parameters.values())
    except ValueError:
        parameters = []
    yield from (each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    yield from (f"{rest}_{position}" for position in itertools.count())


def _paths(name: str, value: object) -> Iterator[str]:
    """A name for each tensor in a value."""
    if isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _paths(f"{name}_{key}", each)
    else:
        yield from (name for each in trees.leaves(value) if isinstance(each, Tensor))
