"""`export`, which freezes a module's `forward`. Its graph is a tape and no `fx.Graph`, and cannot be saved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from rushlight._autograd.mode import no_grad
from rushlight._base import trees
from rushlight._tensor import Tensor
from rushlight.compiler._capturing import Captured
from rushlight.compiler._explaining import described
from rushlight.compiler._exporting import exporting
from rushlight.compiler._recording import Recording
from rushlight.export.dynamic_shapes import Dim, dims
from rushlight.jit._modules import TracedModule, twin
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.random import fork_rng

__all__ = ["Dim", "ExportedProgram", "dims", "export"]


class ExportedProgram:
    """A module as it was when it was exported, over the same tensors. It prints as its tape for the examples."""

    def __init__(
        self, module: Module, example_inputs: tuple[tuple[Any, ...], dict[str, Any]], dynamic_shapes: object = None
    ) -> None:
        self._module, self.example_inputs, self._dynamic_shapes = twin(module, {}), example_inputs, dynamic_shapes
        self._lines = _rehearsed(module, example_inputs)

    def module(self, check_guards: bool = True) -> Module:
        """One that replays the tape. For other shapes than the examples', it records another."""
        return TracedModule(self._module, _captured)

    @property
    def state_dict(self) -> dict[str, Any]:
        """The parameters and the buffers that are saved, by name."""
        return dict(self._module.state_dict(keep_vars=True))

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """The module's."""
        return self._module.named_parameters(remove_duplicate=False)

    def parameters(self) -> Iterator[Parameter]:
        """The module's."""
        return (each for _, each in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """The module's."""
        return self._module.named_buffers(remove_duplicate=False)

    def buffers(self) -> Iterator[Tensor]:
        """The module's."""
        return (each for _, each in self.named_buffers())

    def run_decompositions(self, decomp_table: object = None, **options: Any) -> ExportedProgram:
        """The program itself, whose ops are kernels already."""
        return self

    def __str__(self) -> str:
        return "\n    ".join([f"ExportedProgram of {type(self._module).__name__}:", *self._lines])


def export(
    mod: Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: object = None,
    **options: Any,
) -> ExportedProgram:
    """Record a call, which changes no buffer, argument or generator. It raises if that reads a value to the host.

    Any size may change later, whatever `dynamic_shapes` says.
    """
    if not isinstance(mod, Module):
        raise ValueError(f"Expected `mod` to be an instance of `torch.nn.Module`, got {type(mod)}.")
    if not isinstance(args, tuple):
        raise RuntimeError(f"Expecting `args` to be a tuple of example positional inputs, got {type(args)}")
    return ExportedProgram(mod, (args, dict(kwargs or {})), dynamic_shapes)


def _as_exported(module: Module, /, *arguments: Any, **keywords: Any) -> Any:
    undo = exporting.assign(format=exporting.format or "program")
    try:
        return module(*arguments, **keywords)
    finally:
        undo()


def _captured(module: Module) -> Any:
    return Captured(_as_exported, strict=False).__get__(module)


@no_grad()
def _rehearsed(module: Module, inputs: tuple[tuple[Any, ...], dict[str, Any]]) -> list[str]:
    """The entries of a tape, in words."""
    module = twin(module, {})
    for each in module.modules():
        each._buffers.update({name: value.clone() for name, value in each._buffers.items() if value is not None})
    leaves, structure = trees.flatten(inputs)

    def call(*tensors: Tensor) -> Any:
        supply = iter(tensors)
        arguments, keywords = structure.unflatten(next(supply) if isinstance(each, Tensor) else each for each in leaves)
        return _as_exported(module, *arguments, **keywords)

    with fork_rng():
        recording = Recording(call, [each.clone() for each in leaves if isinstance(each, Tensor)], apart=False)
    if refusal := recording.freezer.refusal:
        raise RuntimeError(f"export() cannot freeze {type(module).__name__}: {refusal}")
    return list(map(described, recording.tape))
