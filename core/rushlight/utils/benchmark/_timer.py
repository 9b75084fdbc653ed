"""The standard `timeit`, with a set number of threads, and waiting for the devices."""

from __future__ import annotations

import contextlib
import textwrap
import timeit
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NoReturn

import rushlight
from rushlight._base.absence import refuse
from rushlight._ops.threads import get_num_threads, set_num_threads
from rushlight.plugin._faults import synchronize
from rushlight.plugin._registry import started_devices
from rushlight.utils.benchmark._measurement import Measurement, TaskSpec

_Callback = Callable[[int, float], object]

_SHORTEST_BLOCK = 1e-3
"""Seconds in which reading the clock, and waiting for an idle device, hardly count."""


class Language(Enum):
    """That of a statement. Only Python is timed."""

    PYTHON = 0
    CPP = 1


def timer() -> float:
    """The time in seconds, once every device has done its work."""
    for device in started_devices():
        synchronize(device)
    return timeit.default_timer()


@contextlib.contextmanager
def set_torch_threads(n: int) -> Iterator[None]:
    """`set_num_threads`, for a block."""
    before = get_num_threads()
    set_num_threads(n)
    try:
        yield
    finally:
        set_num_threads(before)


class Timer:
    """Times a statement, which sees `globals` and `torch`. `setup` runs before each block of runs, and is not timed."""

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: Language | str = Language.PYTHON,
    ) -> None:
        if language not in (Language.PYTHON, "py", "python"):
            refuse(f"a Timer for the language {language!r}")
        if not isinstance(stmt, str):
            raise ValueError(f"stmt must be a str, but is a {type(stmt).__name__}. Pass a function in `globals`.")
        if global_setup:
            raise ValueError("global_setup is only for C++. Use `setup`.")
        stmt, setup = (textwrap.dedent(each).strip() for each in (stmt, setup))
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": rushlight, **(globals or {})})
        self._task_spec = TaskSpec(stmt, setup, global_setup, label, sub_label, description, env, num_threads)

    def timeit(self, number: int = 1000000) -> Measurement:
        """One block of so many runs, after a few that warm up."""
        if number < 1:
            raise ValueError(f"number must be positive, but is {number}")
        with set_torch_threads(self._task_spec.num_threads):
            self._timer.timeit(max(number // 100, 2))
            return Measurement(number, [self._timer.timeit(number)], self._task_spec)

    def blocked_autorange(self, callback: _Callback | None = None, min_run_time: float = 0.2) -> Measurement:
        """Blocks of runs, until they add up to `min_run_time`. `callback` gets each one's runs and seconds."""
        return self._measure(callback, lambda _, spent: spent >= min_run_time)

    def adaptive_autorange(
        self,
        threshold: float = 0.1,
        *,
        min_run_time: float = 0.01,
        max_run_time: float = 10.0,
        callback: _Callback | None = None,
    ) -> Measurement:
        """Blocks of runs, until their `iqr` is less than `threshold` times their median, or the time is up."""

        def is_enough(found: Measurement, spent: float) -> bool:
            can_tell = spent >= min_run_time and len(found.raw_times) > 3
            return spent >= max_run_time or (can_tell and found.meets_confidence(threshold))

        return self._measure(callback, is_enough)

    def _measure(self, callback: _Callback | None, is_enough: Callable[[Measurement, float], bool]) -> Measurement:
        with set_torch_threads(self._task_spec.num_threads):
            self._timer.timeit(1)  # the first run makes the plans
            number, spent = 1, 0.0
            while self._timer.timeit(number) < _SHORTEST_BLOCK and number < 10**7:
                number *= 10
            found = Measurement(number, [], self._task_spec)
            while not (found.raw_times and is_enough(found, spent)):
                found.raw_times.append(seconds := self._timer.timeit(number))
                spent += seconds
                if callback:
                    callback(number, seconds)
        return found

    def autorange(self, callback: _Callback | None = None) -> NoReturn:
        """Left out, as in PyTorch."""
        raise NotImplementedError("use Timer.blocked_autorange")

    def collect_callgrind(self, *args: object, **kwargs: object) -> NoReturn:
        """Left out."""
        refuse("torch.utils.benchmark.Timer.collect_callgrind")
