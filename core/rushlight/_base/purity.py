"""An op that is called often is rehearsed once, and from then on only its launches are repeated.

That is right for a function of its arguments alone. Whatever else an op depends on, or does, it declares here.
"""

from __future__ import annotations

import warnings
from typing import Any

from rushlight._base.scopes import Settings


class Impure(BaseException):
    """Ends a rehearsal, after which the op is called as usual. No op's `except` clause catches it."""


class _State(Settings):
    recorder: Any = None
    """That of the rehearsal that is going on."""


state = _State()


def impure() -> None:
    """Call this before reading or changing state that is no argument, such as the current GPU."""
    if state.recorder:
        raise Impure


def warn(message: str, stacklevel: int) -> None:
    """`warnings.warn` for an op, which then warns on every call."""
    impure()
    warnings.warn(message, stacklevel=stacklevel + 1)
