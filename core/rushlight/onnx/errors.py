"""Why a model was not exported."""

__all__ = ["OnnxExporterError", "OnnxExporterWarning", "SymbolicValueError", "UnsupportedOperatorError"]


class OnnxExporterWarning(UserWarning):
    """Something that the user of an exported model should know."""


class OnnxExporterError(RuntimeError):
    """No ONNX model that the exporter can write would do what this one does."""


class UnsupportedOperatorError(OnnxExporterError):
    """An op has no translation."""


class SymbolicValueError(OnnxExporterError):
    """The model depends on a dynamic axis in a way that no formula was found for."""
