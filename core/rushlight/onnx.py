"""ONNX export is left out, but for the question that models ask in `forward`."""

__all__ = ["is_in_onnx_export"]


def is_in_onnx_export() -> bool:
    """False: nothing is ever exported."""
    return False
