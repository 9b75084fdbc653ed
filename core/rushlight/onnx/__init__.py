"""Export to ONNX, which needs the extra `rushlight[onnx]`.

A model is run at several sizes (`_trials`), and each run leaves a tape of the kernels that have a rule (`_lowering`,
`_composites`, `_tracing`). Tapes that differ only in numbers are merged into one, whose sizes are vectors with a
value for each trial (`_traces`, `_sizes`). Windows on buffers become ONNX's views (`_memory`), steps become its
operators (`_rules`), and a size gets a formula only where an operator needs it (`_formulas`). The result is then run
against the trials that it was not made from (`_verifying`).
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from rushlight.compiler._exporting import exporting
from rushlight.onnx import errors
from rushlight.onnx.errors import OnnxExporterError

if TYPE_CHECKING:
    from rushlight.onnx._exporting import TrainingMode, export
    from rushlight.onnx._program import ONNXProgram

__all__ = ["ONNXProgram", "OnnxExporterError", "TrainingMode", "errors", "export", "is_in_onnx_export"]


def __getattr__(name: str) -> Any:
    """The exporter is imported when first named, since most programs come here only to ask whether it is running."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("rushlight.onnx._exporting"), name)


def is_in_onnx_export() -> bool:
    """Whether this thread is running a model for `export`."""
    return exporting.format == "onnx"
