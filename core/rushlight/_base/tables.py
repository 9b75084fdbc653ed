"""Tables of text, and the quantities in them."""

from __future__ import annotations

from collections.abc import Container, Sequence

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
BYTES = {"GB": 2.0**30, "MB": 2.0**20, "KB": 2.0**10, "B": 1.0}
COUNTS = {"T": 1e12, "G": 1e9, "M": 1e6, "K": 1e3, "": 1.0}


def unit_for(value: float, units: dict[str, float]) -> str:
    """The largest unit that a value reaches, else the smallest."""
    return next((name for name, size in units.items() if abs(value) >= size), list(units)[-1])


def quantity(value: float, units: dict[str, float], unit: str | None = None) -> str:
    """A value with its unit."""
    unit = unit_for(value, units) if unit is None else unit
    return f"{value}{unit}" if isinstance(value, int) and units[unit] == 1 else f"{value / units[unit]:.3f}{unit}"


def printable(text: str) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def tabulate(header: Sequence[str], rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """Columns under a ruled header. Those in `left` hold words, and the others are aligned as numbers are."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = (
        (cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(row))
        for row in cells
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)
