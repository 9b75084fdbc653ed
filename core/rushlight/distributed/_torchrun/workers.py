"""The processes of the ranks on one machine."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.02


class Workers:
    """Each leads a process group, which holds what it starts. None is reaped before `end`, so its id stays its own."""

    def __init__(self) -> None:
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def start(
        self, rank: int, command: Sequence[str], variables: Mapping[str, str], streams: Sequence[IO[bytes] | int | None]
    ) -> None:
        """Start one more."""
        stdout, stderr = streams
        self.processes[rank] = subprocess.Popen(
            command, env=variables, stdout=stdout, stderr=stderr, start_new_session=True, preexec_fn=_tie_to_parent()
        )

    def ended(self) -> dict[int, int]:
        """The status of each rank that has ended, negative for a signal."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        ends = {rank: os.waitid(os.P_PID, process.pid, flags) for rank, process in self.processes.items()}
        return {rank: end.si_status * (1 if end.si_code == os.CLD_EXITED else -1) for rank, end in ends.items() if end}

    def end(self, request: int | None, grace: float) -> None:
        """Send a signal, and after some seconds kill whatever is left. With no signal, only wait for the ranks."""
        try:
            if request is not None:
                self._signal(request)
                deadline = time.monotonic() + grace
                while len(self.ended()) < len(self.processes) and time.monotonic() < deadline:
                    time.sleep(_POLL_SECONDS)
        finally:  # a second Ctrl-C cuts the grace short
            if request is not None:
                self._signal(signal.SIGKILL)
            for process in self.processes.values():
                process.wait()

    def _signal(self, number: int) -> None:
        for process in self.processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)


def _tie_to_parent() -> Callable[[], None] | None:
    """For a child to call, so that it dies even if this process is killed."""
    if sys.platform != "linux":
        return None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def tie() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return tie
