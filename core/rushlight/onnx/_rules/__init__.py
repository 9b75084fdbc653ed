"""How each kernel and each composite is said in ONNX's operators. A kernel that has no rule is decomposed."""

from rushlight.onnx._rules import elementwise, fourier, joining, layers, lookups, recurrent, spatial, structured  # noqa: F401
from rushlight.onnx._rules.registry import RULES

__all__ = ["RULES"]
