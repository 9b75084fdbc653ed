"""The vocabulary in which ops are written: one definition, from which every form and the autograd node follow."""

from rushlight._autograd.recording import begin_write, named, recording
from rushlight._define.forms import attribute, function, method, mutating, op, op_attribute, operators, public
from rushlight._define.gradients import Derivative, differentiable
from rushlight._define.per_element import common_dtype, elementwise, pointwise, same, to_bool, to_float, to_real_float
from rushlight._define.results import named_result
from rushlight._define.views import rearranging, view_of, views_of

__all__ = [
    "Derivative",
    "attribute",
    "begin_write",
    "common_dtype",
    "differentiable",
    "elementwise",
    "function",
    "method",
    "mutating",
    "named",
    "named_result",
    "op",
    "op_attribute",
    "operators",
    "pointwise",
    "public",
    "rearranging",
    "recording",
    "same",
    "to_bool",
    "to_float",
    "to_real_float",
    "view_of",
    "views_of",
]
