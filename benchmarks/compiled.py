"""Times whole workloads in rushlight's three forms, beside PyTorch, torch.compile, JAX and ONNX Runtime.

Each runs in a process of its own, on the same weights, and its third result must agree with PyTorch's. The peers need a
C++ compiler. docs/performance.md describes the method, and `--report` rewrites its table.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import multiprocessing
import os
import re
import statistics
import tempfile
import time
import timeit
import warnings
from typing import Any, NamedTuple

import numpy as np
from peers.libraries import jax_step, onnx_step, torch_step
from peers.workloads import ROWS, Layers

OURS = {"rushlight": "eager", "rushlight.compile": "compile", "rushlight.capture": "capture"}
PEERS = {"torch": "PyTorch", "torch.compile": "torch.compile", "jax": "JAX", "onnxruntime": "ONNX Runtime"}
SAMPLE_SECONDS, SAMPLES = 0.025, 4
PAUSE = 0.15  # seconds, in which the threads of the last library stop spinning


class Times(NamedTuple):
    """In seconds."""

    first: float
    """Of the first three calls together."""
    steady: float


def serve(pipe: Any, library: str, row: str, threads: int) -> None:
    """In a child: sends the first calls' time and some values of the third result, and then times a turn on request."""
    warnings.simplefilter("ignore")
    work = ROWS[row](make := Layers())
    if library == "onnxruntime" and (work.trains or work.dtype != "float32"):
        return pipe.send(None)
    if library == "onnxruntime":
        step = onnx_step(make, work, threads)
    else:
        step = jax_step(make, work) if library == "jax" else torch_step(library, make, work, threads)
    make.weights.clear()
    start = time.perf_counter()
    result = [step() for _ in range(3)][-1]
    first = time.perf_counter() - start
    values = np.asarray(result.float().numpy() if hasattr(result, "float") else result, "float32").ravel()
    pipe.send((first, values[:: len(values) // 997 + 1].copy(), 1e-3 if work.dtype == "float32" else 5e-2))
    with contextlib.suppress(EOFError):
        while pipe.recv():
            time.sleep(PAUSE)
            calls = math.ceil(SAMPLE_SECONDS / min(timeit.repeat(step, number=1, repeat=2)))
            pipe.send(min(timeit.repeat(step, number=calls, repeat=SAMPLES)) / calls)
    return None


def measure(row: str, threads: int, rounds: int) -> dict[str, Times]:
    """For each library that can run a row."""
    context, pipes, firsts, expected = multiprocessing.get_context("spawn"), {}, {}, None
    with contextlib.ExitStack() as stack:
        for library in (*PEERS, *OURS):
            near, far = context.Pipe()
            child = context.Process(target=serve, args=(far, library, row, threads))
            child.start()
            stack.callback(child.join)
            stack.callback(child.kill)
            far.close()
            if answer := near.recv():
                firsts[library], values, tolerance = answer
                expected, pipes[library] = values if expected is None else expected, near
                np.testing.assert_allclose(values, expected, 0, tolerance * abs(expected).max(), err_msg=library)
        steady = dict.fromkeys(pipes, math.inf)
        for _ in range(rounds):
            for library, pipe in pipes.items():
                pipe.send(True)
                steady[library] = min(steady[library], pipe.recv())
    return {library: Times(firsts[library], steady[library]) for library in pipes}


def speed_ups(times: dict[str, Times]) -> tuple[float, float]:
    """Of `compile` over PyTorch's faster form, and of our fastest form over the fastest peer."""

    def best(*libraries: str) -> float:
        return min(times[each].steady for each in libraries if each in times)

    return best("torch", "torch.compile") / best("rushlight.compile"), best(*PEERS) / best(*OURS)


def summary(rows: dict[str, dict[str, Times]]) -> str:
    """A Markdown table of the steady times, and a line on the first calls."""
    from report import figure, table

    names, ratios = OURS | PEERS, {row: speed_ups(times) for row, times in rows.items()}
    lines = [
        [row, *(figure(times[each].steady * 1e3) if each in times else "" for each in names)]
        + [f"{each:.2f}x" for each in ratios[row]]
        for row, times in rows.items()
    ]
    means = [f"{statistics.geometric_mean(each):.2f}x" for each in zip(*ratios.values(), strict=True)]
    lines.append(["geometric mean", *[""] * len(names), *means])
    longest = [
        f"{name} {max(times[each].first for times in rows.values() if each in times):.2f} s"
        for each, name in names.items()
        if any(each in times for times in rows.values())
    ]
    header = ["ms per call", *names.values(), "Unchanged", "Best"]
    return f"{table(header, lines)}\n\nThe first three calls together take at most: {', '.join(longest)}."


def main() -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only rows whose names match this regular expression")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--report", action="store_true", help="rewrite the table of docs/performance.md")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])  # nothing else holds XLA to a number
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"):
        os.environ[variable] = str(options.threads)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, TMPDIR=cache, JAX_PLATFORMS="cpu")
        rows = {row: measure(row, options.threads, options.rounds) for row in ROWS if re.search(options.k, row)}
    print(text := summary(rows))
    if options.report:
        from report import PAGE, fill

        fill(PAGE, {"compiled": text})


if __name__ == "__main__":
    main()
