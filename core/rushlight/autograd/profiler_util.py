"""Lists of a profiler's events, and their summaries."""

from __future__ import annotations

import operator
import os
from pathlib import Path
from typing import Any

from rushlight._base.tables import printable
from rushlight.autograd._profiling.events import FunctionEvent, FunctionEventAvg, Interval
from rushlight.autograd._profiling.table import table
from rushlight.autograd._profiling.trace import write_trace

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval"]


class EventList(list[Any]):
    """Events in the order in which they began, or their averages."""

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds in which any of them ran."""
        return sum((each.self_cpu_time_total for each in self), 0.0)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """One row for each name, route and kind of device; on request also for each set of shapes, or of callers."""
        rows: dict[object, FunctionEventAvg] = {}
        for each in self:
            shapes, stack = each.input_shapes if group_by_input_shapes else [], each.stack[:group_by_stack_n]
            key = each.key, each.is_user_annotation, each.route, each.device_type, *map(tuple, shapes), *stack
            if key not in rows:
                rows[key] = FunctionEventAvg(input_shapes=shapes, stack=stack)
            rows[key].add(each)
        return EventList(rows.values())

    def total_average(self) -> FunctionEventAvg:
        """All of them as one row."""
        total = FunctionEventAvg(key="Total")
        for each in self:
            total.add(each)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """Text, with the rows in descending order of the attribute `sort_by`. A negative `row_limit` shows them all."""
        if not self:
            return ""
        rows = [each for each in self if not (top_level_events_only and getattr(each, "cpu_parent", None))]
        if sort_by is not None:
            rows.sort(key=operator.attrgetter(sort_by), reverse=True)
        widths = max_name_column_width, max_shapes_column_width, max_src_column_width
        text = table(self, rows if row_limit < 0 else rows[:row_limit], widths, time_unit)
        return text if header is None else f"{header}\n{text}"

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline for Perfetto or chrome://tracing."""
        write_trace(path, self, {})

    def supported_export_stacks_metrics(self) -> list[str]:
        """What `export_stacks` can weigh by."""
        return ["self_cpu_time_total", "self_device_time_total", "self_cuda_time_total", "self_xpu_time_total"]

    def export_stacks(self, path: str | os.PathLike[str], metric: str) -> None:
        """Write the folded stacks that a flame graph is drawn from: the frames, and then whole microseconds."""
        if metric not in (metrics := self.supported_export_stacks_metrics()):
            raise ValueError(f"metric should be one of {metrics}, but is {metric!r}")
        lines = []
        for each in self:
            frames = [printable(frame).replace(";", "_").replace(" ", "_") for frame in (*each.stack[::-1], each.key)]
            if weight := round(getattr(each, metric)):
                lines.append(f"{';'.join(frames)} {weight}\n")
        Path(path).write_text("".join(lines), encoding="utf-8")

    def __str__(self) -> str:
        return self.table()
