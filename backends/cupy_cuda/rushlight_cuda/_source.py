"""Turns a template in kernels/ into the source of one kernel."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Final, NamedTuple

from rushlight.plugin import Call, DType
from rushlight_cuda._geometry import BATCH, THREADS

TEMPLATES: Final = Path(__file__).with_name("kernels")

# Denormals, and correctly rounded quotients and roots, are NVRTC's defaults. Products are rounded before they are
# added, which `uniform` relies on.
OPTIONS: Final = ("--std=c++17", "--device-as-default-execution-space", "--fmad=false")

TYPES: Final = {
    "bool": "Boolean",
    "uint8": "u8",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "Half",
    "bfloat16": "BFloat",
    "float32": "float",
    "float64": "double",
    "complex64": "Complex64",
    "complex128": "Complex128",
}


class Variant(NamedTuple):
    """All that a kernel is compiled for. No size, stride or offset is part of it."""

    template: str
    operands: tuple[tuple[str, DType, DType], ...]
    """The name, the stored dtype and the role of each."""
    settings: tuple[str, ...]
    """The names of further integer arguments."""
    macros: tuple[tuple[str, object], ...]
    rank: int
    wide: bool

    def source(self) -> str:
        """The whole program, which includes nothing."""
        operands = (f"{name}, {TYPES[stored.name]}, {TYPES[role.name]}" for name, stored, role in self.operands)
        macros = {
            "THREADS": THREADS,
            "BATCH": BATCH,
            "RANK": self.rank,
            "INDEX": "u64" if self.wide else "u32",
            "OPERANDS(X)": for_each(operands),
            "SETTINGS(X)": for_each(self.settings),
            **dict(self.macros),
        }
        return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + _expanded(self.template)


def for_each(items: Iterable[str]) -> str:
    """The body of a macro that applies its parameter X to each item."""
    return " ".join(f"X({item})" for item in items)


def operation(call: Call) -> str:
    """The C++ function that is named after a call's kernel. Attributes that are bools are its template arguments."""
    flags = [str(int(call.attributes[name])) for name, kind in call.kernel.attributes.items() if kind is bool]
    return f"{call.kernel.name}_" + (f"<{', '.join(flags)}>" if flags else "")


@cache
def _expanded(template: str) -> str:
    seen = set()

    def text(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        own = (TEMPLATES / name).read_text(encoding="utf-8")
        return re.sub(r'^#include "(.+)"$', lambda match: text(match[1]), own, flags=re.MULTILINE)

    return text(f"{template}.cu")
