"""Which steps of a loop are recorded."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum


class ProfilerAction(Enum):
    """What a profiler does during a step. `RECORD_AND_SAVE` is the last step of a cycle."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3
    DEVICE_STOPPED = 4


Schedule = Callable[[int], ProfilerAction]


def always(step: int) -> ProfilerAction:
    """The schedule of a profiler that has none."""
    return ProfilerAction.RECORD


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Schedule:
    """After `skip_first` steps, `repeat` cycles (0 for no limit), of which each records its last `active` steps."""
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise AssertionError(
            f"Invalid profiler schedule arguments: {active=} must be positive, and none of {wait=}, {warmup=}, "
            f"{repeat=} and {skip_first=} negative"
        )

    def action(step: int) -> ProfilerAction:
        cycle, at = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or at < wait or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        if at < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if at < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action
