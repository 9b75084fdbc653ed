"""Timing statements, and comparing the results."""

from rushlight.utils.benchmark._compare import Compare
from rushlight.utils.benchmark._measurement import Measurement, TaskSpec
from rushlight.utils.benchmark._timer import Language, Timer, set_torch_threads, timer

__all__ = ["Compare", "Language", "Measurement", "TaskSpec", "Timer", "set_torch_threads", "timer"]
