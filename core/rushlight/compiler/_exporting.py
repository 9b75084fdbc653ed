"""Whether a model is being exported, which it may ask."""

from __future__ import annotations

from typing import Literal

from rushlight._base.scopes import Settings


class _Exporting(Settings):
    format: Literal["program", "onnx"] | None = None


exporting = _Exporting()
