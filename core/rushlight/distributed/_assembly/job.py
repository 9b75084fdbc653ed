"""A job whose ranks no MPI launcher has started. They meet in a store, and do a launcher's work for each other."""

from __future__ import annotations

import atexit
import multiprocessing.util
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

from rushlight.distributed._assembly.lifelines import Lifelines
from rushlight.distributed._assembly.meeting import Meeting
from rushlight.distributed._assembly.pmi import ProcessManager
from rushlight.distributed._assembly.private_mpi import PrivateMPI
from rushlight.distributed._environment import variables
from rushlight.distributed._errors import DistBackendError, DistNetworkError
from rushlight.distributed._footprint import confined, unnamed_shared_memory
from rushlight.distributed._job import DEPARTURE_TAG, Departure, Job, polls
from rushlight.distributed._sockets import EVERYWHERE, LOOPBACK, is_loopback
from rushlight.distributed._stores.tcp import TCPStore

_RECEIPT_SECONDS = 0.2
"""How often a rank looks for the notices of ranks on other machines, which wait for that before they exit."""
_FAREWELL_SECONDS = 30
"""The longest that they wait."""
_EXIT_SECONDS = 3
"""How long a rank is given to exit after its notice, so that a launcher sees its failure before those that follow."""


class _Member(NamedTuple):
    """What a rank tells the others when they meet."""

    machine: str
    lifeline: int
    seat: str | None
    """The job that it is in already, if it has the same rank there, among as many."""


class AssembledJob(Job):
    """A rank may exit without the others, as its parent may be one of them, so MPI is never finalised."""

    def __init__(self, meeting: Meeting, machines: list[int], lifelines: Lifelines) -> None:
        self.name, self.local_size = meeting.name, machines.count(machines[meeting.rank])
        self._lifelines, self._left = lifelines, threading.Event()
        super().__init__(*_initialized_mpi(meeting, machines))
        self._receiver = threading.Thread(target=self._receive_notices, name="departures", daemon=True)
        if self.local_size < self.size:
            self._receiver.start()
        atexit.register(self.leave)
        multiprocessing.util.Finalize(None, self.leave, exitpriority=0)  # a forked process skips `atexit`

    @property
    def active(self) -> bool:
        return super().active and not self._left.is_set()

    def departures(self) -> dict[int, Departure]:
        ended = {rank: Departure(noticed, None) for rank, noticed in self._lifelines.broken().items()}
        overdue = time.monotonic() - _EXIT_SECONDS
        notices = super().departures().items()
        return ended | {rank: notice for rank, notice in notices if rank in ended or notice.noticed < overdue}

    def _receive_notices(self) -> None:
        while not self._left.wait(_RECEIPT_SECONDS):
            with suppress(self.mpi.Exception):  # the program's own exchanges report it
                super().departures()

    def leave(self) -> None:
        """Tell the others how far this rank got. Across machines, a receipt shows that all it sent has arrived."""
        if not self.active:
            return
        self._left.set()
        send = self.control.isend
        if self._receiver.is_alive():
            self._receiver.join()
            send = self.control.issend

        def gone() -> set[int]:
            return {self.rank, *self._lifelines.broken(), *Job.departures(self)}

        with suppress(self.mpi.Exception):
            others = set(range(self.size)) - gone()
            notices = {rank: send((self.rank, self.collectives), rank, DEPARTURE_TAG) for rank in others}
            for waited in polls():
                if waited > _FAREWELL_SECONDS or all(notices[rank].Test() for rank in others - gone()):
                    break


def assemble(meeting: Meeting, family: str | None, earlier: Job | None) -> AssembledJob:
    """The job of the ranks at a meeting: the earlier one, if they are the same processes in the same order."""
    ours = earlier if isinstance(earlier, AssembledJob) and earlier.active else None
    seat = ours.name if ours and (ours.rank, ours.size) == (meeting.rank, meeting.size) else None
    lifelines = Lifelines()
    try:
        own = _Member(_machine(), lifelines.offer(LOOPBACK), seat)
        members = [_Member(*each) for each in meeting.introduce(own, family)]
        if ours and seat and all(member.seat == seat for member in members):
            lifelines.close()
            return ours
        _attach(lifelines, meeting, members)
        machines = list(dict.fromkeys(member.machine for member in members))
        return AssembledJob(meeting, [machines.index(member.machine) for member in members], lifelines)
    except BaseException:
        lifelines.close()
        raise


def _machine() -> str:
    """The same for processes that share both memory and loopback, which containers on one host may not."""
    paths = [f"/proc/self/ns/{kind}" for kind in ("ipc", "net", "pid")] + ["/dev/shm"]
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        return repr([socket.gethostname(), boot.read(), [os.stat(path)[1:3] for path in paths]])


def _attach(lifelines: Lifelines, meeting: Meeting, members: list[_Member]) -> None:
    """Watch every other rank, and have the meeting end if one of them does."""

    def check() -> None:
        for rank in lifelines.broken():
            raise DistBackendError(f"rank {meeting.rank} waits in init_process_group, but rank {rank} has exited")

    def attach(rank: int, host: str, port: int) -> None:
        try:
            lifelines.attach(rank, host, port)
        except OSError as error:
            raise DistNetworkError(f"rank {rank} has exited, or cannot be reached at {host}:{port}: {error}") from None

    meeting.check = check
    near = {rank for rank, member in enumerate(members) if member.machine == members[meeting.rank].machine}
    for rank in near - {meeting.rank}:
        attach(rank, LOOPBACK, members[rank].lifeline)
    if len(near) < meeting.size:
        for rank, (host, port) in enumerate(_addresses(meeting, lifelines.offer(EVERYWHERE))):
            if rank not in near:
                attach(rank, host, port)


def _addresses(meeting: Meeting, port: int) -> list[tuple[str, int]]:
    """Where each rank is, for those on other machines: at the address by which it reaches the store, if it has one."""
    store = meeting.store
    if not isinstance(store, TCPStore):
        return meeting.gather([socket.gethostname(), port])
    told = meeting.gather([store._own_address(), port])
    return [(store.host if is_loopback(host) else host, port) for host, port in told]


def _initialized_mpi(meeting: Meeting, machines: list[int]) -> tuple[Any, Any]:
    """MPI, and a communicator of all ranks. It waits for a lost rank for ever, so another thread does the waiting."""
    library, comms = PrivateMPI(), []
    manager = ProcessManager(meeting.name, meeting.rank, machines, meeting.gather)
    another_launchers = dict.fromkeys(name for name in os.environ if name.startswith("PMI"))
    with variables({**another_launchers, **manager.variables}), confined(not any(machines)), unnamed_shared_memory():
        thread = threading.Thread(target=lambda: comms.append(library.initialize()), name="MPI_Init", daemon=True)
        thread.start()
        for _ in meeting.waiting(lambda: "MPI to connect the ranks"):
            if manager.error:
                raise manager.error
            if not thread.is_alive():
                break
    manager.gather = None
    if not comms:
        raise DistBackendError(f"MPI has failed to start on rank {meeting.rank}")
    return library.module, comms[0]
