"""What `compile` makes of a module."""

from __future__ import annotations

import functools
from typing import Any

from rushlight._autograd.engine import compiled_call
from rushlight.compiler import compile
from rushlight.nn.modules.module import Module


class OptimizedModule(Module):
    """A module that calls `_orig_mod`, and whose other attributes are that module's."""

    __module__ = "rushlight._dynamo.eval_frame"  # where PyTorch has it, and pickles look for it

    def __init__(self, mod: Module, dynamo_ctx: object = None) -> None:
        super().__init__()
        self._orig_mod = mod
        self.training = mod.training

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return compiled_call(self.__dict__["_modules"]["_orig_mod"], arguments, keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if any(table for name, table in vars(self).items() if name.endswith("_hooks")):
            return super().__reduce_ex__(protocol)
        # PyTorch's class needs its own compiler's settings, so whichever library loads this compiles anew.
        return functools.partial(compile, backend="eager"), (self._orig_mod,)

    def __getattr__(self, name: str) -> Any:
        if "_orig_mod" not in (modules := vars(self).get("_modules", ())):
            raise AttributeError(name)
        return modules["_orig_mod"] if name == "_orig_mod" else getattr(modules["_orig_mod"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "_orig_mod" not in vars(self).get("_modules", ()):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)
