"""Libraries that only some features need, and that are installed with an extra."""

from __future__ import annotations

import importlib
from types import ModuleType


def extra(module: str, name: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"this needs {module.partition('.')[0]}, which an extra installs: pip install 'rushlight[{name}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
