"""Times rushlight beside PyTorch and NumPy (CuPy on a GPU), each in a process of its own, in turn.

A row's speed-up is the fastest peer's median time over rushlight's. A row that fails, or whose result differs from
PyTorch's, ends the run. docs/performance.md describes the method.
"""

from __future__ import annotations

import argparse
import importlib
import json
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
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from cases import GROUPS, Case

ARRAY_LIBRARIES = ("numpy", "cupy")
SHORTEST_SAMPLE = 0.02  # seconds
SPIN_DOWN = 0.15  # seconds, for the previous library's threads to stop spinning
TRAINING_STEPS = 3  # the first creates the optimiser's state, and the others run beside it
MIB = 1 << 20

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
        self.library = importlib.import_module(module)
        self.is_array = module in ARRAY_LIBRARIES
        self.device, self.scale = device, scale
        self.on_gpu = device.startswith("cuda")

    def place(self, array: np.ndarray) -> Any:
        """The array's values, as the library holds them on the device."""
        return self.library.asarray(array) if self.is_array else self.library.tensor(array, device=self.device)

    def set_up(self, setup: str) -> dict[str, Any]:
        """The names that a case's setup defines. Every library gets the same values."""
        rng = np.random.default_rng(0)
        scope = {
            "xp" if self.is_array else "torch": self.library,
            "device": self.device,
            "n": lambda size: round(size * self.scale),
            "r": lambda *shape, dtype="float32": self.place(rng.standard_normal(shape, dtype)),
            "ints": lambda high, *shape: self.place(rng.integers(high, size=shape)),
        }
        if "nn." in setup:
            self.library.manual_seed(0)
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

    def prepare(self, setup: str, statement: str) -> tuple[tuple[int, ...], np.ndarray]:
        """Gets ready to time a statement, and returns its result's shape and about a thousand of its values."""
        scope = self.set_up(setup)
        result = eval(statement, scope)
        values = np.zeros(1) if self.is_array else result.double().cpu().numpy().ravel()
        fingerprint = tuple(result.shape), values[:: len(values) // 997 + 1].copy()
        del result, values
        self.timer, self.calls = timeit.Timer(statement, globals=scope), 1
        self.seconds(1)
        while self.seconds(self.calls) < SHORTEST_SAMPLE:
            self.calls *= 2
        return fingerprint

    def sample(self) -> float:
        """Seconds per call of the prepared statement, after a warm-up."""
        if not self.on_gpu:
            time.sleep(SPIN_DOWN)
        self.seconds(max(1, self.calls // 4))
        return self.seconds(self.calls) / self.calls

    def peaks(self, setup: str, statement: str) -> tuple[float, float]:
        """The process's peak resident MiB after a few training steps, and how much of that they added."""
        scope = self.set_up(setup)
        before = peak_mib()
        for _ in range(TRAINING_STEPS):
            eval(statement, scope)
        return peak_mib(), peak_mib() - before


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


def measure(case: Case, children: dict[str, Child], rounds: int) -> dict[str, float]:
    """Median seconds per call: rushlight, PyTorch and, where it can do the work, the array library."""
    ours, oracle, arrays = children.values()
    (shape, got), (expected_shape, want) = (child.ask("prepare", *case[:2]) for child in (ours, oracle))
    if shape != expected_shape or not np.allclose(got, want, 2e-2, 2e-3 * abs(want).max()):
        sys.exit(f"the result of {case.statement} differs from PyTorch's")
    if case.array_statement is None:
        children = {name: child for name, child in children.items() if child is not arrays}
    else:
        arrays.ask("prepare", case.setup, case.array_statement or case.statement)
    times = [[child.ask("sample") for child in children.values()] for _ in range(rounds)]
    return dict(zip(children, map(statistics.median, zip(*times, strict=True)), strict=True))


def speed_up(seconds: dict[str, float]) -> float:
    """The fastest peer's time over rushlight's."""
    return min(time for name, time in seconds.items() if name != "rushlight") / seconds["rushlight"]


def time_rows(devices: dict[str, str], options: argparse.Namespace) -> dict[str, dict[str, dict[str, float]]]:
    """Seconds per call, by group, row and library."""
    results: dict[str, dict[str, dict[str, float]]] = {}
    with ExitStack() as stack:
        children = {name: stack.enter_context(Child(name, device, options.scale)) for name, device in devices.items()}
        for group in filter(GROUPS.__contains__, options.parts):
            print(f"\n{group + ', µs per call':24}", *(f"{name:>12}" for name in devices), " speed-up")
            for name, case in chosen(group, options.k):
                row = results.setdefault(group, {})[name] = measure(case, children, options.rounds)
                cells = (f"{row[library] * 1e6:12.2f}" if library in row else " " * 12 for library in devices)
                print(f"{name:24}", *cells, f"{speed_up(row):8.2f}x", flush=True)
            if group in results:
                print(f"geometric mean {statistics.geometric_mean(map(speed_up, results[group].values())):.2f}x")
    return results


def chosen(group: str, pattern: str) -> Iterator[tuple[str, Case]]:
    """The rows of a group whose names match a regular expression."""
    return ((name, case) for name, case in GROUPS[group].items() if re.search(pattern, name))


def weigh_models(devices: dict[str, str], options: argparse.Namespace) -> dict[str, dict[str, tuple[float, float]]]:
    """Peak MiB of host memory in training, and the part that the steps added, by model and library."""
    results: dict[str, dict[str, tuple[float, float]]] = {}
    print("\npeak MiB (added by the steps)")
    for name, case in chosen("models", options.k):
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
        "avx512": "avx512f" in details,
        "processors": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{library: version(library) for library in ("rushlight", "torch", "numpy")},
    }


def main() -> None:
    """Runs what the command line asks for."""
    parts = [*GROUPS, "memory", "start-up"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="what to measure (default: all)")
    parser.add_argument("-k", default="", help="only rows whose names match this regular expression")
    parser.add_argument("--device", default="cpu", help="rushlight's device")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    parser.add_argument("--rounds", type=int, default=5, help="samples behind each median")
    parser.add_argument("--avx2", action="store_true", help="holds every library to AVX2")
    parser.add_argument("--json", type=Path, help="also saves the results here, for report.py")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every import would compile an editable install afresh
    if options.avx2:
        os.environ.update(AVX2)
    on_gpu = options.device.startswith("cuda")
    peers = {"torch": options.device, "cupy": options.device} if on_gpu else {"torch": "cpu", "numpy": "cpu"}
    devices = {"rushlight": options.device, **peers}
    results = {
        "machine": describe_machine(),
        "settings": {name: getattr(options, name) for name in ("device", "scale", "rounds", "avx2")},
        "seconds": time_rows(devices, options),
        "memory": weigh_models(devices, options) if "memory" in options.parts else {},
        "start-up": time_start_up(options.rounds) if "start-up" in options.parts else {},
    }
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
