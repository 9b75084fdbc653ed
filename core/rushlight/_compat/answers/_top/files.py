"""A tensor over a file."""

from __future__ import annotations

import os
from typing import Any

import rushlight as torch

__all__ = ["from_file"]


def from_file(filename: str, shared: bool | None = None, size: int | None = 0, **options: Any) -> torch.Tensor:
    """A vector of `size` elements that are mapped from a file. Only if it is `shared` do writes reach the file."""
    empty = torch.empty(0, **options)
    count = (size or 0) * empty.itemsize
    if not shared and count > (present := os.path.getsize(filename)):
        raise RuntimeError(f"file <{filename}> size <{present}> is smaller than the required mapping size <{count}>")
    return empty.set_(torch.UntypedStorage.from_file(filename, bool(shared), count))
