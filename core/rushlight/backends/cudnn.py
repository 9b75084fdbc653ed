"""cuDNN, which rushlight does not use."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "flags", "is_available", "version"]

enabled = allow_tf32 = True
benchmark = deterministic = False


def is_available() -> bool:
    """False."""
    return False


def version() -> int | None:
    """None."""
    return None


@contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, *, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Set the switches for the length of a `with` block."""
    settings = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    outer = {name: globals()[name] for name in settings}
    globals().update(settings)
    try:
        yield
    finally:
        globals().update(outer)
