"""Writes the figures of README.md and docs/performance.md, and the chart, from what `speed.py --json` saved."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cases import GROUPS
from matplotlib.figure import Figure
from speed import NO_KERNEL, mean, speed_up

ROOT = Path(__file__).parents[1]
PAGE, README = ROOT / "docs" / "performance.md", ROOT / "README.md"
NAMES = {"rushlight": "rushlight", "torch": "PyTorch", "numpy": "NumPy"}
FASTER, SLOWER = "#2a7ab0", "#d1603d"
LEVEL = 0.9  # a row above this is level with the peer, given the noise
SLOWEST = 10  # broad rows that are listed

Run = dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table whose figures, in every column but the first, are aligned right."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    """A number, to three significant digits or to the unit."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def speed_ups(run: Run, group: str) -> dict[str, float]:
    """The speed-up of each row of a group, if the run has that."""
    return {name: speed_up(row) for name, row in run["seconds"].get(group, {}).items()}


def overview(ratios: dict[str, float]) -> list[str]:
    """The geometric mean of some rows, and the worst of them."""
    if not ratios:
        return ["", ""]
    worst = min(ratios, key=ratios.__getitem__)
    return [f"{mean(ratios.values()):.2f}x", f"{ratios[worst]:.2f}x ({worst})"]


def summary_of(runs: Sequence[Run]) -> str:
    """A table with the mean and the worst row of each group, in each run."""
    header = ["Group", "Rows", "Geometric mean", "Worst row", "Mean, AVX2", "Worst row, AVX2"][: 2 + 2 * len(runs)]
    rows = [
        [group, str(len(times)), *(cell for each in runs for cell in overview(speed_ups(each, group)))]
        for group, times in runs[0]["seconds"].items()
    ]
    return table(header, rows)


def rows_of(runs: Sequence[Run], group: str, names: Iterable[str]) -> str:
    """A table of some rows of a group: their times in the first run, and their speed-up in each."""
    times = runs[0]["seconds"][group]
    libraries = [library for library in NAMES if any(library in row for row in times.values())]
    header = ["µs per call", *map(NAMES.__getitem__, libraries), *["Speed-up", "With AVX2"][: len(runs)]]
    ratios = [speed_ups(each, group) for each in runs]
    rows = [
        [name]
        + [figure(times[name][library] * 1e6) if library in times[name] else "" for library in libraries]
        + [f"{each[name]:.2f}x" if each[name] <= NO_KERNEL else f"({each[name]:.0f}x)" for each in ratios]
        for name in names
    ]
    return table(header, rows)


def families_of(broad: dict[str, float]) -> str:
    """A table with a line for each family of the broad rows, and one for all."""
    families: dict[str, dict[str, float]] = {}
    for name, ratio in broad.items():
        family, _, row = name.partition(": ")
        families.setdefault(family, {})[row] = ratio
    rows = [
        [family, str(len(ratios)), str(sum(ratio < LEVEL for ratio in ratios.values())), *overview(ratios)]
        for family, ratios in {**families, "all": broad}.items()
    ]
    return table(["Family", "Rows", f"Under {LEVEL}x", "Geometric mean", "Worst row"], rows)


def sections(run: Run, avx2: Run | None) -> Iterator[tuple[str, str]]:
    """The text for each pair of markers on the page."""
    machine = run["machine"]
    hardware = "{processor}{isa}, {processors} processors; {system}, Python {python}, PyTorch {torch}, NumPy {numpy}."
    extensions = " and ".join(machine["extensions"])
    yield "hardware", hardware.format(**machine, isa=extensions and f" with {extensions}")
    runs = [run, avx2] if avx2 else [run]
    yield "summary", summary_of(runs)
    for group in GROUPS:
        yield group, rows_of(runs, group, run["seconds"][group])
    broad = speed_ups(run, "broad")
    yield "broad", families_of(broad)
    yield "slowest", rows_of([run], "broad", sorted(broad, key=broad.__getitem__)[:SLOWEST])
    header = ["MiB", "Peak, rushlight", "Peak, PyTorch", "Added, rushlight", "Added, PyTorch"]
    rows = [
        [name, *(f"{row[library][part]:.0f}" for part in (0, 1) for library in ("rushlight", "torch"))]
        for name, row in run["memory"].items()
    ]
    yield "memory", table(header, rows)
    rows = [[NAMES[library], figure(seconds * 1e3)] for library, seconds in run["start-up"].items()]
    yield "start-up", table(["Import and a first op", "ms"], rows)


def draw(run: Run, path: Path) -> None:
    """Saves a bar for each tuned row, from 1x to its speed-up. The kernels take two of the three columns."""
    ratios = {group: sorted(speed_ups(run, group).items(), key=lambda row: -row[1]) for group in GROUPS}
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
                title = f"{name}: mean {mean(ratio for _, ratio in ratios[name]):.2f}x"
                axes.set_title(title, loc="left", fontsize=9, weight="bold")
        chart.savefig(path, metadata={"Date": None})


def fill(path: Path, texts: dict[str, str]) -> None:
    """Replaces what stands between each pair of a page's markers."""
    page = path.read_text(encoding="utf-8")
    for name, text in texts.items():
        before, _, after = re.split(f"<!-- /?{name} -->", page)
        page = f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}"
    path.write_text(page, encoding="utf-8")


def main() -> None:
    """Rewrites the figures of both pages, and the chart."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a whole run on the CPU")
    parser.add_argument("avx2", type=Path, nargs="?", help="a run of the tuned rows with --avx2")
    options = parser.parse_args()
    run, avx2 = (path and json.loads(path.read_text()) for path in (options.run, options.avx2))
    texts = dict(sections(run, avx2))
    draw(run, PAGE.with_suffix(".svg"))
    fill(PAGE, texts)
    fill(README, {"hardware": texts["hardware"], "summary": summary_of([run])})


if __name__ == "__main__":
    main()
