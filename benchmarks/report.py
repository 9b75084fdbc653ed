"""Writes the figures of docs/performance.md, and its chart, from what `speed.py --json` saved."""

from __future__ import annotations

import argparse
import json
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from speed import speed_up

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
NAMES = {"rushlight": "rushlight", "torch": "PyTorch", "numpy": "NumPy"}
FASTER, SLOWER = "#2a7ab0", "#d1603d"

Run = dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table whose figures, in every column but the first, are aligned right."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    """A number, to three significant digits or to the unit."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def speed_ups(run: Run, group: str) -> dict[str, float]:
    """The speed-up of each row of a group."""
    return {name: speed_up(row) for name, row in run["seconds"][group].items()}


def overview(run: Run, group: str) -> list[str]:
    """A group's geometric mean, and its worst row."""
    ratios = speed_ups(run, group)
    worst = min(ratios, key=ratios.__getitem__)
    return [f"{statistics.geometric_mean(ratios.values()):.2f}x", f"{ratios[worst]:.2f}x ({worst})"]


def sections(run: Run, avx2: Run | None) -> Iterator[tuple[str, str]]:
    """The text for each pair of markers on the page."""
    machine = run["machine"]
    hardware = "{processor}{isa}, {processors} processors; {system}, Python {python}, PyTorch {torch}, NumPy {numpy}."
    yield "hardware", hardware.format(**machine, isa=" with AVX-512" * machine["avx512"])
    runs = [run, avx2] if avx2 else [run]
    header = ["Group", "Geometric mean", "Worst row", "Mean, AVX2", "Worst row, AVX2"][: 1 + 2 * len(runs)]
    rows = [[group, *(cell for each in runs for cell in overview(each, group))] for group in run["seconds"]]
    yield "summary", table(header, rows)
    for group, times in run["seconds"].items():
        libraries = [library for library in NAMES if any(library in row for row in times.values())]
        header = ["µs per call", *map(NAMES.__getitem__, libraries), *["Speed-up", "With AVX2"][: len(runs)]]
        rows = [
            [name]
            + [figure(row[library] * 1e6) if library in row else "" for library in libraries]
            + [f"{speed_ups(each, group)[name]:.2f}x" for each in runs]
            for name, row in times.items()
        ]
        yield group, table(header, rows)
    header = ["MiB", "Peak, rushlight", "Peak, PyTorch", "Added, rushlight", "Added, PyTorch"]
    rows = [
        [name, *(f"{row[library][part]:.0f}" for part in (0, 1) for library in ("rushlight", "torch"))]
        for name, row in run["memory"].items()
    ]
    yield "memory", table(header, rows)
    rows = [[NAMES[library], figure(seconds * 1e3)] for library, seconds in run["start-up"].items()]
    yield "start-up", table(["Import and a first op", "ms"], rows)


def draw(run: Run, path: Path) -> None:
    """Saves a bar for each row, from 1x to its speed-up. The kernels take two of the three columns."""
    ratios = {group: sorted(speed_ups(run, group).items(), key=lambda row: -row[1]) for group in run["seconds"]}
    half = (len(ratios["kernels"]) + 1) // 2
    panels = {**ratios, "kernels": ratios["kernels"][:half], "more": ratios["kernels"][half:]}
    every = [ratio for rows in ratios.values() for _, ratio in rows]
    with mpl.rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "rushlight"}):
        chart = Figure(figsize=(8.6, 4.4), layout="constrained")
        chart.suptitle("Speed-up over the faster of PyTorch and NumPy (log scale)", fontsize=11)
        mosaic = [["models", "kernels", "more"], ["overhead", "kernels", "more"]]
        heights = [len(panels["models"]), len(panels["overhead"])]
        for name, axes in chart.subplot_mosaic(mosaic, height_ratios=heights).items():
            labels, values = zip(*panels[name], strict=True)
            colours = [FASTER if value >= 1 else SLOWER for value in values]
            axes.barh(labels, [value - 1 for value in values], left=1, color=colours)
            for row, value in enumerate(values):
                axes.text(max(value, 1) * 1.08, row, f"{value:.2f}" if value < 10 else f"{value:.0f}", va="center")
            axes.set(xscale="log", xlim=(min(*every, 1) * 0.9, max(every) * 1.8), ylim=(len(values) - 0.4, -0.6))
            axes.axvline(1, color="black", linewidth=0.6)
            axes.xaxis.set_visible(False)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
            if name in ratios:
                axes.set_title(f"{name}: mean {overview(run, name)[0]}", loc="left", fontsize=9, weight="bold")
        chart.savefig(path, metadata={"Date": None})


def main() -> None:
    """Replaces what stands between the page's markers, and the chart beside it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a whole run on the CPU")
    parser.add_argument("avx2", type=Path, nargs="?", help="a run of the same rows with --avx2")
    options = parser.parse_args()
    run, avx2 = (path and json.loads(path.read_text()) for path in (options.run, options.avx2))
    page = PAGE.read_text(encoding="utf-8")
    for name, text in sections(run, avx2):
        before, _, after = re.split(f"<!-- /?{name} -->", page)
        page = f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}"
    draw(run, PAGE.with_suffix(".svg"))
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
