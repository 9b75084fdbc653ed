"""What scripting and tracing make of a module: one that has the same tensors, and a copy of all other state."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NoReturn, Self

from rushlight.nn.modules.module import Module


class ScriptModule(Module):
    """A module that would be TorchScript. A subclass runs as Python."""

    __module__ = "rushlight.jit"

    def save(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise: there is no TorchScript to write."""
        raise NotImplementedError(
            "saving TorchScript is not supported by rushlight. Save the state_dict(), or use torch.onnx.export."
        )


class RecursiveScriptModule(ScriptModule):
    """It has a module's members under their own names, and its other attributes. `prepare` makes its `forward`."""

    __module__ = "rushlight.jit"

    def __init__(self, module: Module, prepare: Callable[[Module], Callable[..., Any]]) -> None:
        super().__init__()
        inner = twin(module, {})
        tables = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set", "training"
        vars(self).update({name: vars(inner)[name] for name in tables}, _inner=inner, _prepare=prepare)

    @property
    def original_name(self) -> str:
        """That of the module's class."""
        return type(self._inner).__name__

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        if (prepared := vars(self).get("_prepared")) is None:
            prepared = vars(self)["_prepared"] = self._prepare(self._inner)
        return prepared(*arguments, **keywords)

    def train(self, mode: bool = True) -> Self:
        self._inner.train(mode)
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_prepared"}

    def __getattr__(self, name: str) -> Any:
        if "_inner" not in vars(self) or name.startswith("__"):
            raise AttributeError(name)
        return getattr(vars(self)["_inner"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_inner" in vars(self) and name not in vars(self) and hasattr(self._inner, name):
            setattr(self._inner, name, value)
        else:
            super().__setattr__(name, value)


class TracedModule(RecursiveScriptModule):
    """Its layers stay in the modes in which they were recorded."""

    __module__ = "rushlight.jit"

    def __init__(self, module: Module, prepare: Callable[[Module], Callable[..., Any]]) -> None:
        super().__init__(module, prepare)
        vars(self)["_modes"] = [(each, each.training) for each in self._inner.modules()]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module, training in self._modes:
            module.training = training
        return self


def twin(module: Module, made: dict[int, Module]) -> Module:
    """A tree of new modules over the same tensors. `made` has those of the modules that have been met."""
    if id(module) not in made:
        made[id(module)] = new = object.__new__(type(module))
        for name, value in vars(module).items():
            vars(new)[name] = copy.copy(value) if name[:1] == "_" and isinstance(value, dict | set) else value
        new._modules.update({name: twin(each, made) for name, each in module._modules.items() if each is not None})
    return made[id(module)]
