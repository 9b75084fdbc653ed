"""`torch.serialization`, by which a pickle names a layout."""

from rushlight.serialization._rebuilding import layout_named as _get_layout

__all__ = ["_get_layout"]
