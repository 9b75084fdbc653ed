"""`torch._tensor_str`, with which subclasses print themselves."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight._ops.objects import printing
from rushlight._tensor import Tensor

__all__ = ["PRINT_OPTS", "_add_suffixes", "_str", "_str_intern", "_tensor_str", "get_printoptions", "printoptions"]


class _CurrentOptions:
    def __getattr__(self, name: str) -> Any:
        return getattr(printing._options, name)

    def __setattr__(self, name: str, value: Any) -> None:
        printing._options = printing._options._replace(**{name: value})


PRINT_OPTS = _CurrentOptions()
_tensor_str = printing.elements_of


def get_printoptions() -> dict[str, Any]:
    return printing._options._asdict()


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    before = printing._options
    printing.set_printoptions(**options)
    try:
        yield
    finally:
        printing._options = before


def _add_suffixes(tensor_str: str, suffixes: Sequence[str], indent: int, force_newline: bool) -> str:
    return printing.with_notes(tensor_str, suffixes, indent)


def _str(self: Tensor, *, tensor_contents: str | None = None) -> str:
    return printing.text_of(self, "tensor" if type(self) is Tensor else type(self).__name__, tensor_contents)


_str_intern = _str
