"""How the core recognises a stand-in for something that is left out, such as a dtype, a layout or a class."""

from __future__ import annotations

from typing import NoReturn


def refuse(name: str) -> NoReturn:
    """Raise for a feature of PyTorch's that is left out."""
    raise NotImplementedError(f"{name} is not supported by rushlight")


def refuse_stand_in(value: object) -> None:
    """Raise if a value is a stand-in. Each has the attribute `_stands_for`, which is PyTorch's name for it."""
    if isinstance(name := getattr(value, "_stands_for", None), str):
        refuse(name)
