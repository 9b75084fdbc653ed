"""An exchange in flight. Every one is non-blocking underneath, so that a wait can end in an error instead of a hang."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from rushlight._dispatch.transfer import HostArray
from rushlight._tensor import Tensor
from rushlight.distributed._errors import DistBackendError, DistError  # noqa: F401 (pickles look here)
from rushlight.distributed._job import job, polls

__all__ = ["Work"]

_DELIVERY_SECONDS = 3
"""How long a rank's last message may trail the news that it has exited."""

_in_flight: dict[Work, None] = {}
"""Keeps buffers alive while MPI uses them, even if the program has dropped the handle."""
_abandoned: list[Any] = []
"""Requests on which the ranks disagreed. MPI cannot cancel them, and may write to their buffers at any time."""
_lock = threading.RLock()


class Turn(NamedTuple):
    """A collective's place in the order of its group, and the sum that shows whether the ranks agree on it."""

    group: Hashable
    number: int
    summing: Any
    balance: HostArray


class Work:
    """The handle of an exchange. Its tensors may be neither read nor changed until it has completed."""

    def __init__(
        self,
        name: str,
        request: Any,
        peers: Sequence[int],
        timeout: timedelta,
        finish: Callable[[], Sequence[Tensor]] = tuple,
        turn: Turn | None = None,
    ) -> None:
        """`finish` delivers the results. `peers` are global ranks."""
        self._name, self._request, self._peers, self._timeout = name, request, peers, timeout
        self._finish, self._turn, self._job = finish, turn, job()
        self._status = self._job.mpi.Status()
        self._results: Sequence[Tensor] = ()
        self._error: Exception | None = None
        with _lock:
            _in_flight[self] = None

    def is_completed(self) -> bool:
        """Whether it has ended, in success or not."""
        advance()
        return self not in _in_flight

    def is_success(self) -> bool:
        """Whether it has met no error so far."""
        return self._error is None

    def exception(self) -> Exception | None:
        """The error that `wait` raises, if any."""
        return self._error

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Block until it has completed, for no longer than `timeout` or else that of its group. Returns True."""
        limit = (timeout or self._timeout).total_seconds()
        for waited in polls():
            if self.is_completed():
                break
            if waited and (lost := self._lost_peers()):
                raise DistBackendError(f"rank {self._job.rank} waits in {self._name}, but rank {lost[0]} has exited")
            if waited > limit:
                raise DistBackendError(f"Timed out after {limit:g} s: rank {self._job.rank} waits in {self._name}")
        if self._error is not None:
            raise self._error
        return True

    def result(self) -> list[Tensor]:
        """The tensors that it writes, after waiting for them."""
        self.wait()
        return list(self._results)

    def _poll(self) -> None:
        try:
            if self._turn is not None:
                if not self._turn.summing.Test():
                    return
                if self._turn.balance[0]:
                    _abandoned.append(self._request)
                    raise DistBackendError(
                        "The ranks disagree on the kind, size, dtype or root of a collective: "
                        f"rank {self._job.rank} is in {self._name}"
                    )
            if not self._request.Test(self._status):
                return
            self._results = self._finish()
        except self._job.mpi.Exception as error:
            self._error = DistBackendError(f"{self._name} failed; do the ranks' sizes and dtypes agree? {error}")
        except Exception as error:  # it belongs to whoever waits for this work, and not to whoever is polling
            self._error = error
        del _in_flight[self]
        self._request, self._finish = None, tuple

    def _lost_peers(self) -> list[int]:
        """The ranks without which it can never complete."""
        departures = self._job.departures()
        gone = {rank: departures[rank] for rank in departures if rank in self._peers}
        silent = [rank for rank, (noticed, _) in gone.items() if time.monotonic() - noticed > _DELIVERY_SECONDS]
        if self._turn is not None:
            key, number, *_ = self._turn
            return [
                rank for rank, (_, made) in gone.items() if (rank in silent if made is None else made[key] < number)
            ]
        return silent if len(silent) == len(self._peers) else []


def concluded(work: Work, async_op: bool) -> Work | None:
    """What a collective returns: its handle if `async_op`, and otherwise None, once it has completed."""
    if async_op:
        return work
    work.wait()
    return None


def advance() -> None:
    """Let MPI move data, which it does only inside its calls, and deliver whatever has arrived."""
    with _lock:
        for work in list(_in_flight):
            work._poll()


def wait_for_collectives(key: Hashable) -> None:
    """Complete those that are in flight in one group."""
    for work in list(_in_flight):
        if work._turn is not None and work._turn.group == key:
            work.wait()
