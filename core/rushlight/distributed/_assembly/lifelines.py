"""Tells a rank that another has ended, in whatever way, which MPI leaves to a launcher."""

from __future__ import annotations

import selectors
import socket
import time

from rushlight.distributed._sockets import listen, watched

_CONNECT_SECONDS = 60


class Lifelines:
    """Connections that are never accepted, and carry nothing. The system resets them when their listener closes."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []
        self._intact = selectors.PollSelector()
        self._broken: dict[int, float] = {}

    def offer(self, address: str) -> int:
        """Listen at an address, and return the port to which other ranks may attach."""
        self._sockets.append(listen(address))
        return int(self._sockets[-1].getsockname()[1])

    def attach(self, rank: int, host: str, port: int) -> None:
        """Watch a rank from now on."""
        self._sockets.append(watched(socket.create_connection((host, port), _CONNECT_SECONDS)))
        self._intact.register(self._sockets[-1], selectors.EVENT_READ, rank)

    def broken(self) -> dict[int, float]:
        """The ranks that have ended, each with the time at which that was noticed."""
        for line, _ in self._intact.select(0):
            self._broken.setdefault(line.data, time.monotonic())
        return dict(self._broken)

    def close(self) -> None:
        """Look to the others as if this rank had ended."""
        for each in self._sockets:
            each.close()
