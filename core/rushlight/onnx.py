"""ONNX export is left out, but for the question that models ask in `forward`."""

from rushlight._compat.left_out import members_of

__all__ = ["is_in_onnx_export"]
__path__: list[str] = []  # so that its submodules can be imported

__getattr__ = members_of(__name__)


def is_in_onnx_export() -> bool:
    """False: nothing is ever exported."""
    return False
