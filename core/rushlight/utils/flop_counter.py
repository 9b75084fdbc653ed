"""How many floating-point operations a model takes, by module and by kernel."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Self

from rushlight._base.absence import refuse
from rushlight._base.tables import COUNTS, quantity, tabulate, unit_for
from rushlight._dispatch.flops import FlopCounter
from rushlight.utils.module_tracker import ModuleTracker

__all__ = ["FlopCounterMode"]


class FlopCounterMode:
    """Counts the products, convolutions and attention of this thread inside a `with` block, gradients included.

    With `display` it then prints a table of the modules down to `depth`. It finds those without being told `mods`.
    """

    def __init__(
        self, mods: object = None, depth: int = 2, display: bool = True, custom_mapping: Mapping[Any, Any] | None = None
    ) -> None:
        if custom_mapping:
            refuse("FlopCounterMode's custom_mapping")
        self.depth, self.display, self.mod_tracker = depth, display, ModuleTracker()
        self.flop_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._undo.close()
        self.flop_counts.clear()
        self._undo.enter_context(self.mod_tracker)
        self._undo.enter_context(FlopCounter(self._add))
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()
        if self.display:
            print(self.get_table())

    def _add(self, kernel: str, count: int) -> None:
        for module in sorted(self.mod_tracker.parents):
            self.flop_counts[module][kernel] += count

    def get_total_flops(self) -> int:
        """The count of all that has run."""
        return sum(self.get_flop_counts().get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """For `Global` and for each module, the count of each kernel."""
        return {module: dict(counts) for module, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text. `Global` is left out if one module accounts for it all."""
        depth, total = self.depth if depth is None else depth, self.get_total_flops()
        counts, unit = self.get_flop_counts(), unit_for(total, COUNTS)
        whole = counts.pop("Global", {})
        shown = {name: counts[name] for name in sorted(counts) if depth is None or name.count(".") < depth}
        if whole not in shown.values():
            shown = {"Global": whole, **shown}
        rows = []
        for name, kernels in shown.items():
            indent = " " * name.count(".")
            rows.append((indent + name, sum(kernels.values())))
            rows += [(f"{indent} - {kernel}", count) for kernel, count in kernels.items()]
        cells = [(name, quantity(count, COUNTS, unit), f"{count / (total or 1):.2%}") for name, count in rows]
        return tabulate(("Module", "FLOP", "% Total"), cells)
