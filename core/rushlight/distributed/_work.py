"""An exchange in flight. Every one is non-blocking underneath, so that a wait can end in an error instead of a hang."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from rushlight._dispatch import quarantine
from rushlight._dispatch.transfer import HostArray
from rushlight._tensor import Tensor
from rushlight.distributed._delivery import Delivery
from rushlight.distributed._errors import DistBackendError, DistError  # noqa: F401 (pickles look here)
from rushlight.distributed._job import job, polls
from rushlight.plugin._device import Device

__all__ = ["Work"]

_DELIVERY_SECONDS = 3
"""How long a rank's last message may trail the news that it has exited."""

_in_flight: dict[Work, None] = {}
"""Keeps buffers alive while MPI uses them, even if the program has dropped the handle."""
_abandoned: list[Any] = []
"""Requests on which the ranks disagreed. MPI cannot cancel them, and may write to their buffers at any time."""
_unclaimed: dict[Work, Device] = {}
"""Collectives that count as a GPU's work, until they have succeeded or the program has had their error."""
progress_lock = threading.RLock()
"""Held by whichever thread tests requests, since MPI lets only one test each."""


class Turn(NamedTuple):
    """A collective's place in the order of its group, and the sum that shows whether the ranks agree on it."""

    group: Hashable
    number: int
    summing: Any
    balance: HostArray
    on_gpus: bool
    """Whether the group's backend is NCCL, whichever way this collective travels."""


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
        self._delivery: Delivery | None = None
        with progress_lock:
            _in_flight[self] = None

    def is_completed(self) -> bool:
        """Whether it has ended, in success or not."""
        advance()
        if self in _in_flight:
            return False
        if self._delivery:
            self._delivery.join()
        return True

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
            _unclaimed.pop(self, None)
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
            self._results = self._delivery.run(self._finish) if self._delivery else self._finish()
            _unclaimed.pop(self, None)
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


def concluded(work: Work, async_op: bool, tensor: Tensor) -> Work | None:
    """What a collective on a tensor returns: its handle if `async_op`, and otherwise None, once it has completed."""
    if not async_op:
        work.wait()
        return None
    if tensor.is_cuda:
        with progress_lock:
            work._delivery = Delivery(tensor.device)
            if work._turn and work._turn.on_gpus and (work in _in_flight or work._error):
                _unclaimed[work] = tensor.device
    return work


def _complete_on(device: Device) -> None:
    for work, destination in list(_unclaimed.items()):
        if destination is device and work._job.active:
            work.wait()


quarantine.before_synchronizing.append(_complete_on)


def advance() -> None:
    """Let MPI move data, which it does only inside its calls, and deliver whatever has arrived."""
    with progress_lock:
        for work in list(_in_flight):
            work._poll()


def wait_for_collectives(key: Hashable) -> None:
    """Complete those that are in flight in one group."""
    for work in list(_in_flight):
        if work._turn is not None and work._turn.group == key:
            work.wait()
