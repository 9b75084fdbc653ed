"""Measurements side by side."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from rushlight._base.tables import SECONDS, tabulate, unit_for
from rushlight.utils.benchmark._measurement import Measurement

_Row = tuple[int, str]
"""The number of threads, and the name."""


class Compare:
    """A table of medians for each `label`, with a row for each `sub_label` and a column for each `description`."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._trims = self._warns = False
        self._rowwise: bool | None = None
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        """Add some more."""
        for each in results:
            if not isinstance(each, Measurement):
                raise ValueError(f"Expected an instance of `Measurement`, but got {type(each).__name__}")
            self._results.append(each)

    def trim_significant_figures(self) -> None:
        """Round each time to its `significant_figures`."""
        self._trims = True

    def highlight_warnings(self) -> None:
        """Give the spread of the times that vary widely."""
        self._warns = True

    def colorize(self, rowwise: bool = False) -> None:
        """Show the least time of each column, or of each row, in green."""
        self._rowwise = rowwise

    def print(self) -> None:
        """Print the tables."""
        print(self)

    def __str__(self) -> str:
        groups: dict[str, list[Measurement]] = {}
        for each in Measurement.merge(self._results):
            groups.setdefault(each.label or "", []).append(each)
        return "\n\n".join(self._table(label, group) for label, group in groups.items())

    def _table(self, label: str, group: Sequence[Measurement]) -> str:
        unit = unit_for(min(each.median for each in group), SECONDS)
        columns = list(dict.fromkeys(each.description or "" for each in group))
        rows: dict[_Row, dict[str, Measurement]] = {}
        for each in sorted(group, key=lambda each: each.num_threads):
            name = f"({each.env}) {each.as_row_name}" if each.env else each.as_row_name
            while (each.description or "") in rows.setdefault((each.num_threads, name), {}):
                name += "'"  # another task of the same names, which must not hide the first
            rows[each.num_threads, name][each.description or ""] = each
        cells = [
            [name, str(threads), *(self._cell(row[each], unit) if each in row else "" for each in columns)]
            for (threads, name), row in rows.items()
        ]
        lines = tabulate([label, "Threads", *columns], cells).split("\n")
        if self._rowwise is not None:
            spans = [each.span() for each in re.finditer("-+", lines[1])][2:]
            for at, ((threads, _), row) in enumerate(rows.items(), 2):
                for column, (start, end) in reversed(list(zip(columns, spans, strict=True))):
                    above = [
                        other[column] for (count, _), other in rows.items() if count == threads and column in other
                    ]
                    rivals = row.values() if self._rowwise else above
                    if column in row and row[column].median <= min(each.median for each in rivals):
                        lines[at] = f"{lines[at][:start]}\033[92m{lines[at][start:end]}\033[0m{lines[at][end:]}"
        return "\n".join([*lines, f"Times are in {unit}."])

    def _cell(self, found: Measurement, unit: str) -> str:
        value = found.median / SECONDS[unit]
        text = f"{float(f'{value:.{found.significant_figures}g}'):.10g}" if self._trims else f"{value:.2f}"
        return f"{text} (! {found.iqr / found.median:.0%})" if self._warns and found.has_warnings else text
