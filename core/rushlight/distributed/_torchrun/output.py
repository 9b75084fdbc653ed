"""Where the ranks' output goes: to the terminal, to files, to both, or nowhere."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, BinaryIO
from urllib.parse import quote

_STREAMS = {"stdout": 1, "stderr": 2}


def streams_by_rank(text: str) -> dict[int, int]:
    """Reads "3" or "0:1,1:2": for each local rank, a bit for each stream."""
    common, pairs = (0, [item.split(":") for item in text.split(",")]) if ":" in text else (int(text), [])
    chosen = {int(rank): int(streams) for rank, streams in pairs}
    if not {common, *chosen.values()} <= {0, 1, 2, 3}:
        raise ValueError("choose 0 for neither stream, 1 for stdout, 2 for stderr or 3 for both")
    return defaultdict(lambda: common, chosen)


@dataclass
class Routing:
    """What the options ask for. If `shown` is empty, every rank is."""

    log_dir: str | None
    redirects: dict[int, int]
    tee: dict[int, int]
    shown: set[int]


class Output(ExitStack):
    """The files of a job's ranks on this machine."""

    def __init__(self, routing: Routing, run_id: str, role: str) -> None:
        super().__init__()
        self._routing, self._run_id, self._role = routing, run_id, role
        self._followed: list[tuple[BinaryIO, str, str]] = []

    @cached_property
    def _directory(self) -> Path:
        if self._routing.log_dir:
            Path(self._routing.log_dir).mkdir(parents=True, exist_ok=True)
        directory = tempfile.mkdtemp(prefix=f"{quote(self._run_id, safe='')}_", dir=self._routing.log_dir)
        print(f"torchrun: the ranks' output is in {directory}", file=sys.stderr)
        return Path(directory)

    def streams(self, attempt: int, local_rank: int) -> list[IO[bytes] | int | None]:
        """A rank's stdout and stderr, as `subprocess` takes them. They are closed with this object."""
        return [self._stream(attempt, local_rank, name) for name in _STREAMS]

    def _stream(self, attempt: int, local_rank: int, name: str) -> IO[bytes] | int | None:
        routing = self._routing
        shown = not routing.shown or local_rank in routing.shown
        if not (routing.redirects[local_rank] | routing.tee[local_rank]) & _STREAMS[name]:
            return None if shown else subprocess.DEVNULL
        path = self._directory / f"attempt_{attempt}" / str(local_rank) / f"{name}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        file = self.enter_context(path.open("ab"))
        if shown and routing.tee[local_rank] & _STREAMS[name]:
            self._followed.append((self.enter_context(path.open("rb")), name, f"[{self._role}{local_rank}]:"))
        return file

    def show(self, *, last: bool = False) -> None:
        """Copy the new lines to the terminal. One that is not finished waits, until the ranks have ended."""
        for file, name, mark in self._followed:
            terminal = getattr(sys, name)
            for line in file.read().splitlines(keepends=True):
                if last or line.endswith((b"\n", b"\r")):
                    terminal.write(mark + line.decode(errors="replace"))
                else:
                    file.seek(-len(line), 1)
            terminal.flush()
        if last:
            self._followed.clear()
