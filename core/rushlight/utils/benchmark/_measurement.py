"""The times of a statement, and their statistics."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rushlight._base.tables import SECONDS, quantity, unit_for


@dataclass(frozen=True)
class TaskSpec:
    """What was timed, and how to name it."""

    stmt: str
    setup: str
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        """The label, or else the statement; and any `sub_label`."""
        return ": ".join(filter(None, (self.label or self.stmt, self.sub_label)))

    def summarize(self) -> str:
        """The title, the description and the setup, on lines of their own."""
        setup = None if self.setup == "pass" else f"setup: {self.setup}"
        return "\n".join(filter(None, (self.title, self.description, setup)))


@dataclass
class Measurement:
    """The seconds that each block of `number_per_run` runs took. It has the attributes of its `task_spec` too."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec
    metadata: dict[Any, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if name == "title" or name in (each.name for each in fields(TaskSpec)):
            return getattr(self.task_spec, name)
        raise AttributeError(f"'Measurement' object has no attribute {name!r}")

    @property
    def times(self) -> list[float]:
        """The seconds for one run, in each block."""
        return [each / self.number_per_run for each in self.raw_times]

    @property
    def mean(self) -> float:
        """That of the `times`."""
        return float(np.mean(self.times))

    @property
    def median(self) -> float:
        """That of the `times`."""
        return float(np.median(self.times))

    @property
    def iqr(self) -> float:
        """The range of the middle half of the `times`."""
        return float(np.ptp(np.percentile(self.times, (25, 75))))

    @property
    def significant_figures(self) -> int:
        """How many digits of the median stand above its uncertainty, from 1 to 5."""
        # McGill, Tukey and Larsen's 95% interval for a median, which is the notch of a box plot.
        uncertainty = 1.57 * self.iqr / math.sqrt(len(self.raw_times))
        return int(np.clip(math.log10(self.median / uncertainty), 1, 5)) if uncertainty and self.median else 5

    def meets_confidence(self, threshold: float = 0.1) -> bool:
        """Whether the `iqr` is less than that share of the median."""
        return self.iqr < threshold * self.median

    @property
    def has_warnings(self) -> bool:
        """Whether the times vary too much to be trusted."""
        return not self.meets_confidence()

    @property
    def as_row_name(self) -> str:
        """What `Compare` calls it."""
        return self.task_spec.sub_label or self.task_spec.stmt

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One for each task, with the times of all its measurements."""
        times: dict[TaskSpec, list[float]] = {}
        for each in measurements:
            times.setdefault(each.task_spec, []).extend(each.times)
        return [Measurement(1, found, task) for task, found in times.items()]

    def __repr__(self) -> str:
        unit = unit_for(self.median, SECONDS)
        lines = [f"Median: {quantity(self.median, SECONDS, unit)}"]
        if len(self.raw_times) >= 4:
            lines.append(f"IQR:    {quantity(self.iqr, SECONDS, unit)}")
        lines.append(
            f"measurements: {len(self.raw_times)}, runs in each: {self.number_per_run}, threads: {self.num_threads}"
        )
        if self.has_warnings:
            lines.append("WARNING: the times vary widely, so something else may have been running.")
        return "\n  ".join([self.task_spec.summarize(), *lines])
