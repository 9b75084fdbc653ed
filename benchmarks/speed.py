"""Times rushlight beside PyTorch and NumPy (CuPy on a GPU), each in a process of its own, in turn.

A row's speed-up is the fastest peer's median time over rushlight's. A row that fails, or whose result differs from
PyTorch's, ends the run. docs/performance.md describes the method.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import multiprocessing
import os
import platform
import re
import resource
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import operands
from cases import GROUPS, Case
from results import Sample, agree, sampled

SHORTEST_SAMPLE = 0.02  # seconds
PAUSE, LONGEST_SPIN = 0.012, 0.5  # seconds; the first outlasts the tick at which other threads' time is counted
NO_KERNEL = 30  # a greater speed-up says that the peer has no real kernel, and would only flatter a mean
TRAINING_STEPS = 3  # the first creates the optimiser's state, and the others run beside it
MIB = 1 << 20
TIMED = [*GROUPS, "broad"]
EXTENSIONS = {"avx512f": "AVX-512", "amx_tile": "AMX"}  # a virtual machine's processor may have no telling name

# Each library reads its own variable as it loads.
AVX2 = {
    "RUSHLIGHT_SIMD": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class Runner:
    """One library, in the process that it has to itself."""

    def __init__(self, module: str, device: str, scale: float) -> None:
        operands.select(module, device, scale)
        self.library, self.is_array = operands.library, operands.is_array_library()
        self.on_gpu = device.startswith("cuda")

    def broad_cases(self) -> dict[str, Case]:
        """The broad rows. They import the library, which would count towards the memory of the parent's children."""
        rows = importlib.import_module("broad").ROWS
        return {name: Case(f"from broad import ROWS; call = ROWS[{name!r}]()", "call()") for name in rows}

    def set_up(self, setup: str) -> dict[str, Any]:
        """The names that a case's setup defines."""
        operands.restart()
        scope = {name: getattr(operands, name) for name in ("device", "n", "r", "ints")}
        scope["xp" if self.is_array else "torch"] = self.library
        if "nn." in setup:
            scope.update(nn=self.library.nn, F=self.library.nn.functional)
        exec(setup, scope)
        return scope

    def seconds(self, calls: int) -> float:
        """How long that many calls of the prepared statement take."""
        start = time.perf_counter()
        self.timer.timeit(calls)
        if self.on_gpu:
            self.library.cuda.runtime.deviceSynchronize() if self.is_array else self.library.cuda.synchronize()
        return time.perf_counter() - start

    def prepare(self, setup: str, statement: str) -> list[Sample]:
        """Gets ready to time a statement, and returns a sample of its result."""
        scope = self.set_up(setup)
        result, is_random = eval(statement, scope), getattr(scope.get("call"), "random", False)
        samples = [] if self.is_array else sampled(self.library, result, random=is_random)
        del result
        self.timer, calls = timeit.Timer(statement, globals=scope), 1
        self.seconds(1)
        while (seconds := self.seconds(calls)) < SHORTEST_SAMPLE / 8:
            calls *= 4
        self.calls = math.ceil(calls * SHORTEST_SAMPLE / seconds)
        wait_until_idle()
        return samples

    def sample(self) -> float:
        """Seconds per call of the prepared statement, after a warm-up."""
        self.seconds(max(1, self.calls // 4))
        seconds = self.seconds(self.calls) / self.calls
        wait_until_idle()
        return seconds

    def peaks(self, setup: str, statement: str) -> tuple[float, float]:
        """The process's peak resident MiB after a few training steps, and how much of that they added."""
        scope = self.set_up(setup)
        before = peak_mib()
        for _ in range(TRAINING_STEPS):
            eval(statement, scope)
        return peak_mib(), peak_mib() - before


def wait_until_idle() -> None:
    """Waits for this process's threads to stop spinning, or they would slow the next library."""
    for _ in range(round(LONGEST_SPIN / PAUSE)):
        before = time.process_time()
        time.sleep(PAUSE)
        if time.process_time() - before < PAUSE / 10:
            return


def peak_mib() -> float:
    """The most that this process has had resident. macOS counts it in bytes, and Linux in KiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MIB


_runner: Runner  # a child process's own


def _start(module: str, device: str, scale: float) -> None:
    global _runner
    _runner = Runner(module, device, scale)


def _serve(method: str, *arguments: str) -> Any:
    return getattr(_runner, method)(*arguments)


class Child(ProcessPoolExecutor):
    """A process that holds a Runner."""

    def __init__(self, module: str, device: str, scale: float) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _start, (module, device, scale))

    def ask(self, method: str, *arguments: str) -> Any:
        """Calls a method of its Runner."""
        return self.submit(_serve, method, *arguments).result()


def measure(name: str, case: Case, children: dict[str, Child], rounds: int) -> dict[str, float]:
    """Median seconds per call: rushlight, PyTorch and, where it can do the work, the array library."""
    ours, oracle, arrays = children.values()
    if not agree(*(child.ask("prepare", *case[:2]) for child in (ours, oracle))):
        sys.exit(f"the result of {name!r} differs from PyTorch's")
    if case.array_statement is None:
        children = {library: child for library, child in children.items() if child is not arrays}
    else:
        arrays.ask("prepare", case.setup, case.array_statement or case.statement)
    times = [[child.ask("sample") for child in children.values()] for _ in range(rounds)]
    return dict(zip(children, map(statistics.median, zip(*times, strict=True)), strict=True))


def speed_up(seconds: dict[str, float]) -> float:
    """The fastest peer's time over rushlight's."""
    return min(time for name, time in seconds.items() if name != "rushlight") / seconds["rushlight"]


def mean(speed_ups: Iterable[float]) -> float:
    """The geometric mean of the rows for which the peer has a real kernel; NaN if there are none."""
    return statistics.geometric_mean([each for each in speed_ups if each <= NO_KERNEL] or [math.nan])


def time_rows(devices: dict[str, str], options: argparse.Namespace) -> dict[str, dict[str, dict[str, float]]]:
    """Seconds per call, by group, row and library."""
    results: dict[str, dict[str, dict[str, float]]] = {}
    with ExitStack() as stack:
        children = {name: stack.enter_context(Child(name, device, options.scale)) for name, device in devices.items()}
        for group in filter(TIMED.__contains__, options.parts):
            cases = children["rushlight"].ask("broad_cases") if group == "broad" else GROUPS[group]
            rounds, width = options.broad_rounds if group == "broad" else options.rounds, max(24, *map(len, cases))
            print(f"\n{group + ', µs per call':{width}}", *(f"{name:>12}" for name in devices), " speed-up")
            for name, case in chosen(cases, options.k):
                row = results.setdefault(group, {})[name] = measure(name, case, children, rounds)
                cells = (f"{row[library] * 1e6:12.2f}" if library in row else " " * 12 for library in devices)
                print(f"{name:{width}}", *cells, f"{speed_up(row):8.2f}x", flush=True)
            if group in results:
                print(f"geometric mean {mean(map(speed_up, results[group].values())):.2f}x")
    return results


def chosen(cases: dict[str, Case], pattern: str) -> Iterator[tuple[str, Case]]:
    """The rows of a group whose names match a regular expression."""
    return ((name, case) for name, case in cases.items() if re.search(pattern, name))


def weigh_models(devices: dict[str, str], options: argparse.Namespace) -> dict[str, dict[str, tuple[float, float]]]:
    """Peak MiB of host memory in training, and the part that the steps added, by model and library."""
    results: dict[str, dict[str, tuple[float, float]]] = {}
    print("\npeak MiB (added by the steps)")
    for name, case in chosen(GROUPS["models"], options.k):
        if name.startswith("train"):
            row = results[name] = {}
            for library in ("rushlight", "torch"):
                with Child(library, devices[library], options.scale) as child:
                    row[library] = child.ask("peaks", *case[:2])
            print(f"{name:24}", *(f"{key} {peak:.0f} ({added:.0f}) " for key, (peak, added) in row.items()), flush=True)
    return results


def time_start_up(rounds: int) -> dict[str, float]:
    """Median seconds that a new interpreter takes over the import and a first op, by library."""

    def seconds(library: str) -> float:
        program = (
            "import time; start = time.perf_counter()\n"
            f"import {library} as library; library.ones(2) + 1\n"
            "print(time.perf_counter() - start)"
        )
        return float(subprocess.check_output([sys.executable, "-c", program]))

    results = {
        library: statistics.median(seconds(library) for _ in range(rounds))
        for library in ("rushlight", "torch", "numpy")
    }
    print("\nimport and a first op, ms:", *(f"{library} {time * 1e3:.0f} " for library, time in results.items()))
    return results


def describe_machine() -> dict[str, Any]:
    """The hardware and software that the figures come from."""
    cpuinfo = Path("/proc/cpuinfo")
    details = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", details)
    return {
        "processor": model[1] if model else platform.processor(),
        "extensions": [name for flag, name in EXTENSIONS.items() if flag in details.split()],
        "processors": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{library: version(library) for library in ("rushlight", "torch", "numpy")},
    }


def main() -> None:
    """Runs what the command line asks for."""
    parts = [*TIMED, "memory", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, help="what to measure (default: all that the device has)")
    parser.add_argument("-k", default="", help="only rows whose names match this regular expression")
    parser.add_argument("--device", default="cpu", help="rushlight's device")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    parser.add_argument("--rounds", type=int, default=5, help="samples behind each median")
    parser.add_argument("--broad-rounds", type=int, default=3, help="the same for the broad rows")
    parser.add_argument("--avx2", action="store_true", help="holds every library to AVX2")
    parser.add_argument("--json", type=Path, help="also saves the results here, for report.py")
    options = parser.parse_args()
    available = [part for part in parts if part != "broad" or options.device == "cpu"]
    options.parts = options.parts or available
    if not set(options.parts) <= set(available):
        parser.error("the broad rows run only on the device cpu")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every import would compile an editable install afresh
    if options.avx2:
        os.environ.update(AVX2)
    on_gpu = options.device.startswith("cuda")
    peers = {"torch": options.device, "cupy": options.device} if on_gpu else {"torch": "cpu", "numpy": "cpu"}
    devices = {"rushlight": options.device, **peers}
    results = {
        "machine": describe_machine(),
        "settings": {name: getattr(options, name) for name in ("device", "scale", "rounds", "broad_rounds", "avx2")},
        "seconds": time_rows(devices, options),
        "memory": weigh_models(devices, options) if "memory" in options.parts else {},
        "start-up": time_start_up(options.rounds) if "start-up" in options.parts else {},
    }
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
