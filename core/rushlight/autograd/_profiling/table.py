"""Events as a table, which has only the columns that were recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._base.tables import BYTES, COUNTS, SECONDS, quantity, tabulate
from rushlight.autograd._profiling.events import DeviceType, Row

_Column = Callable[[Row], str]


def table(everything: Sequence[Row], shown: Sequence[Row], widths: tuple[int, int, int], time_unit: str | None) -> str:
    """The rows that are `shown`, with shares of `everything`. `widths` limit the names, the shapes and the sources."""
    if time_unit not in (None, *SECONDS):
        raise ValueError(f"time_unit must be one of {', '.join(SECONDS)}, but is {time_unit!r}")

    def time(microseconds: float) -> str:
        return quantity(microseconds * 1e-6, SECONDS, time_unit)

    def formatted(field: str, form: Callable[[float], str]) -> _Column:
        return lambda row: form(getattr(row, field))

    def share(field: str, whole: float) -> _Column:
        return formatted(field, lambda part: f"{part / (whole or 1):.2%}")

    columns: dict[str, _Column] = {"Name": lambda row: _cut(row.key, widths[0])}
    if any(row.route != "native" for row in everything):
        columns["Route"] = lambda row: "" if row.route == "native" else row.route
    words, footer = len(columns), []
    device = "CUDA" if any(row.device_type is DeviceType.CUDA for row in everything) else "Device"
    for title, side in (("CPU", "cpu"), (device, "device")):
        own, total = f"self_{side}_time_total", f"{side}_time_total"
        if (whole := sum(getattr(row, own) for row in everything)) or side == "cpu":
            columns[f"Self {title} %"], columns[f"Self {title}"] = share(own, whole), formatted(own, time)
            columns[f"{title} total %"], columns[f"{title} total"] = share(total, whole), formatted(total, time)
            columns[f"{title} time avg"] = formatted(f"{side}_time", time)
            footer.append(f"Self {title} time total: {time(whole)}")
    for title, side in (("CPU", "cpu"), (device, "device")):
        if any(getattr(row, f"self_{side}_memory_usage") for row in everything):
            for name, field in ((title, side), (f"Self {title}", f"self_{side}")):
                columns[f"{name} Mem"] = formatted(f"{field}_memory_usage", lambda size: quantity(size, BYTES))
    columns["# of Calls"] = formatted("count", str)
    if any(row.flops for row in everything):
        columns["Total FLOPs"] = lambda row: quantity(row.flops, COUNTS) if row.flops else "--"
    numbers = range(words, len(columns))
    if any(row.input_shapes for row in everything):
        columns["Input Shapes"] = lambda row: _cut(str(row.input_shapes), widths[1])
    if any(row.stack for row in everything):
        columns["Source Location"] = lambda row: " < ".join(_cut(each[::-1], widths[2])[::-1] for each in row.stack[:5])
    cells = [[column(row) for column in columns.values()] for row in shown]
    return "\n".join([tabulate(list(columns), cells, set(range(len(columns))) - set(numbers)), *footer, ""])


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: max(width - 3, 0)] + "..."
