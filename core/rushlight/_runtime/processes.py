"""Child processes that end when their parent does, or when it tells them to."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

POLL_SECONDS = 0.5
"""How often to ask whether a process lives. The pipe that signals its end may be held open by its own children."""


def follow_parent() -> None:
    """End this child once its parent has gone, whatever it is doing by then."""
    parent, forker = multiprocessing.parent_process(), os.getppid()
    assert parent is not None

    def watch() -> None:
        while parent.is_alive() and os.getppid() == forker:
            parent.join(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="follow_parent", daemon=True).start()


def end(processes: Sequence[BaseProcess], grace: float) -> None:
    """Give processes some seconds to finish, as many to obey SIGTERM but at least one, and then kill them."""
    for seconds, stop in (grace, BaseProcess.terminate), (max(grace, 1), BaseProcess.kill):
        deadline = time.monotonic() + seconds
        for process in processes:
            process.join(max(deadline - time.monotonic(), 0))
        for process in processes:
            stop(process)
    for process in processes:
        process.join()


def signal_name(exit_code: int) -> str | None:
    """The signal that ended a process, if one did."""
    return (
        None if exit_code >= 0 else next((each.name for each in signal.Signals if each == -exit_code), str(-exit_code))
    )
