"""Automatic differentiation: running the graph, extending it with functions of your own, and checking those."""

from rushlight._autograd.entry import backward
from rushlight._autograd.mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight.autograd import function, functional, graph
from rushlight.autograd._anomalies import detect_anomaly, set_detect_anomaly
from rushlight.autograd._entry import grad
from rushlight.autograd.function import Function
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.autograd.variable import Variable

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
