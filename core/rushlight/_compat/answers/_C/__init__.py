"""`torch._C`, the extension module, of which libraries ask about the state of the program."""

from __future__ import annotations

import rushlight as _VariableFunctionsClass  # pickles take the built-in functions from it
from rushlight._tensor import Tensor as TensorBase

__all__ = ["TensorBase", "_VariableFunctionsClass", "_get_tracing_state"]


def _get_tracing_state() -> None:
    """None: TorchScript's tracer never runs."""
