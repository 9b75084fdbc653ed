"""The profiler is left out. Labels for it may stay in a program, since without one running they do nothing."""

from __future__ import annotations

import contextlib
from typing import Self

__all__ = ["record_function"]


class record_function(contextlib.ContextDecorator):
    """A label on a block or a function."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return
