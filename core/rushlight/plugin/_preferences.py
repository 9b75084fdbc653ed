"""What the program allows a backend, and demands of it."""

from __future__ import annotations

from typing import Final


class _Preferences:
    """The frontend changes these at any time, and plans stay. So read them in a launch, and not in `prepare`."""

    tf32: bool = False
    """Whether a matrix product may round float32 inputs to 10 bits of mantissa."""
    deterministic: bool = False
    """Whether results must be the same in every run, even where a kernel's meaning leaves the order open."""


preferences: Final = _Preferences()
