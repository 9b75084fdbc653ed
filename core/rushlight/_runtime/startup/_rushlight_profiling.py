"""Prints the profile of this process when it ends.

It leaves importing rushlight to the program, which may want to set environment variables first.
"""

import atexit
import functools
import importlib
import os
import time

_started, _process = time.perf_counter_ns(), os.getpid()


@functools.cache
def tally() -> object:
    """What sums the work, from the first call on. Importing rushlight makes that call. A forked worker has none."""
    return importlib.import_module("rushlight._runtime.tally").Tally() if os.getpid() == _process else None


@atexit.register
def _report() -> None:
    elapsed = time.perf_counter_ns() - _started
    if os.getpid() == _process:
        importlib.import_module("rushlight")
        os.write(2, tally().report(elapsed).encode())  # type: ignore[attr-defined]  # whatever became of sys.stderr
