"""Tests a backend against the reference: as `rushlight conformance DEVICE`, or `pytest --rushlight-device DEVICE`."""

import importlib as _importlib
import typing as _typing

__all__ = ["View", "check", "main"]

if _typing.TYPE_CHECKING:
    from rushlight_conformance._case import View
    from rushlight_conformance._command import main
    from rushlight_conformance._trial import check
else:
    # Every pytest run imports this package for its plugin, and most never use it.
    def __getattr__(name: str) -> object:
        module = {"View": "_case", "check": "_trial", "main": "_command"}.get(name)
        if module is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.{module}"), name)
