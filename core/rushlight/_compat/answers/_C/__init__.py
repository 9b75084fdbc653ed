"""`torch._C`, the extension module, of which libraries ask about the state of the program."""

from __future__ import annotations

__all__ = ["_get_tracing_state"]


def _get_tracing_state() -> None:
    """None: TorchScript's tracer never runs."""
