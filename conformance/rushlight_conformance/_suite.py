"""Decides which cases each kernel and dtype gets, has workers run them, and collects the verdicts."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from functools import partial
from queue import LifoQueue
from random import Random
from typing import Final, Literal, NamedTuple, Self

from rushlight._dispatch.lowering import Route
from rushlight.plugin import KERNELS
from rushlight_conformance import _trial
from rushlight_conformance._case import DTYPES_BY_NAME, Case
from rushlight_conformance._corners import Depth, corners
from rushlight_conformance._shrinking import shrink
from rushlight_conformance._sketch import Sketch, realise
from rushlight_conformance._strategies import draw_sketches
from rushlight_conformance._worker import Failed, Worker

Status = Literal["native", "decomposed", "host fallback", "unsupported", "failed", "known failure"]

_DEPTHS: Final[dict[Route, Depth]] = {"host": Depth.HOST, "decomposed": Depth.DECOMPOSED, "native": Depth.NATIVE}
_STATUSES: Final[tuple[Status, ...]] = ("host fallback", "decomposed", "native")
_SHARE_OF_EXAMPLES: Final = (1 / 8, 1 / 4, 1)

_POOL = 200
_SHRINK_ATTEMPTS = 300
_CRASHES_FOR_SHRINKING = 30  # in a whole run, since each costs a new process


class Cell(NamedTuple):
    """One test: a kernel in a dtype."""

    kernel: str
    dtype: str

    def __str__(self) -> str:
        return f"{self.kernel}[{self.dtype}]"

    def matches(self, pattern: str) -> bool:
        """Whether `kernel` or `kernel[dtype]`, in which `*` stands for any text, names this cell."""
        kernel, _, dtype = pattern.removesuffix("]").partition("[")
        return fnmatchcase(self.kernel, kernel) and fnmatchcase(self.dtype, dtype or "*")


@dataclasses.dataclass(frozen=True)
class Verdict:
    """How a cell fared. A failure has a message and a program that reproduces it."""

    cell: Cell
    status: Status
    cases: int = 0
    seconds: float = 0
    message: str = ""
    reproduction: str = ""


@dataclasses.dataclass(frozen=True)
class Settings:
    """What a run can be told."""

    device: str
    seed: int = 0
    examples: int = 8
    timeout: float = 30
    known_failures: Sequence[str] = ()


def all_cells() -> list[Cell]:
    """Every test, in the order of the catalogue."""
    return [
        Cell(name, dtype.name)
        for name, kernel in KERNELS.items()
        for dtype in DTYPES_BY_NAME.values()
        if dtype in kernel.dtypes
    ]


class Suite:
    """The tests of one device. Entering it starts the backend, or raises Failed."""

    def __init__(self, settings: Settings, jobs: int = 1) -> None:
        self.settings = settings
        self._workers = [Worker(settings.device, settings.timeout) for _ in range(jobs)]
        self._idle = LifoQueue[Worker]()
        for worker in self._workers:
            self._idle.put(worker)
        self._crashes_left = _CRASHES_FOR_SHRINKING

    def __enter__(self) -> Self:
        with ThreadPoolExecutor(1) as background:
            started = background.submit(self._workers[-1].start)
            self._pool = draw_sketches(self.settings.seed, max(_POOL, 2 * self.settings.examples))
            self.target = started.result()
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.stop()

    def run(self, cells: Sequence[Cell]) -> Iterator[Verdict]:
        """The verdicts, as they come."""
        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                for future in as_completed([threads.submit(self.test, cell) for cell in cells]):
                    yield future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                for worker in self._workers:
                    worker.cancel()
                raise

    def test(self, cell: Cell) -> Verdict:
        """The verdict on one cell, whose cases depend on nothing but itself and the settings."""
        if cell.dtype not in self.target.dtypes:
            return Verdict(cell, "unsupported")
        worker, start = self._idle.get(), time.perf_counter()
        try:
            verdict = self._test_kernel(cell, worker)
        finally:
            self._idle.put(worker)
        known = verdict.status == "failed" and any(map(cell.matches, self.settings.known_failures))
        status = "known failure" if known else verdict.status
        return dataclasses.replace(verdict, status=status, seconds=time.perf_counter() - start)

    def _test_kernel(self, cell: Cell, worker: Worker) -> Verdict:
        kernel, count, depth = KERNELS[cell.kernel], 0, Depth.HOST
        for required_only in False, True:
            reached = Depth.HOST
            for needed, sketch in self._sketches(cell, required_only):
                if needed > reached or (case := self._realise(cell, required_only, sketch)) is None:
                    continue
                count += 1
                try:
                    reached = max(reached, _DEPTHS[worker.call(_trial.run, case)])
                except Failed as failure:
                    return self._failure(cell, worker, sketch, case, failure, count)
                if required_only:
                    reached = min(reached, Depth.DECOMPOSED)
            depth = depth if required_only else reached
            if depth is Depth.HOST or (DTYPES_BY_NAME[cell.dtype].is_complex and kernel.name != "copy"):
                break  # with fewer kernels, it can only go to the host
        return Verdict(cell, _STATUSES[depth], count)

    def _sketches(self, cell: Cell, required_only: bool) -> Iterator[tuple[Depth, Sketch]]:
        yield from corners(KERNELS[cell.kernel], DTYPES_BY_NAME[cell.dtype])
        random, examples = Random(f"{self.settings.seed} {cell} {required_only}"), self.settings.examples
        for number, sketch in enumerate(random.sample(self._pool, min(examples, len(self._pool)))):
            depth = next(depth for depth in Depth if number < examples * _SHARE_OF_EXAMPLES[depth])
            yield depth, sketch._replace(seed=random.randrange(10**6), variant=random.randrange(256))

    def _realise(self, cell: Cell, required_only: bool, sketch: Sketch) -> Case | None:
        case = realise(sketch, KERNELS[cell.kernel], DTYPES_BY_NAME[cell.dtype], self.target)
        return case and dataclasses.replace(case, required_only=required_only)

    def _failure(self, cell: Cell, worker: Worker, sketch: Sketch, case: Case, failure: Failed, count: int) -> Verdict:
        attempts = 0 if failure.kind == "hung" else _SHRINK_ATTEMPTS

        def fails(candidate: Case) -> bool:
            nonlocal attempts, failure
            if attempts <= 0 or (failure.kind == "crashed" and self._crashes_left <= 0):
                return False
            attempts -= 1
            try:
                worker.call(_trial.run, candidate)
            except Failed as another:
                self._crashes_left -= another.kind == "crashed"
                if another.kind == failure.kind:
                    failure = another
                    return True
                if another.kind in ("crashed", "hung"):
                    attempts = 0
            return False

        case = shrink(sketch, partial(self._realise, cell, case.required_only), fails, lambda: failure.row)
        message = f"with the required kernels only, {failure.message}" if case.required_only else failure.message
        return Verdict(cell, "failed", count, message=message, reproduction=case.snippet(self.settings.device))
