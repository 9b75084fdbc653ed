"""Automatic differentiation: running the graph, extending it with functions of your own, and checking those."""

from __future__ import annotations

from typing import Any

from rushlight._autograd.entry import backward, grad
from rushlight._autograd.mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight._exports import lazy_members
from rushlight._tensor import Tensor
from rushlight.autograd import function, functional, graph
from rushlight.autograd._anomalies import detect_anomaly, set_detect_anomaly
from rushlight.autograd.function import Function
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]


class _VariableType(type):
    def __call__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: Any = None) -> Tensor:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        return (Tensor() if data is None else data.detach()).requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """What older programs wrap their tensors in. It gives a leaf over the same memory."""


__getattr__ = lazy_members(__name__)
