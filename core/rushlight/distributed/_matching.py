"""Receives from any rank. MPICH 5.0 never completes its own, if a message from another machine is there already."""

from __future__ import annotations

from typing import Any


class Inbox:
    """A communicator's receives that have no message yet. Each message goes to the earliest that would take it."""

    def __init__(self, mpi: Any, comm: Any) -> None:
        self._mpi, self._comm = mpi, comm
        self._unmatched: list[_Receive] = []

    def receive(self, buffer: Any, source: int | None, tag: int) -> Any:
        """Start receiving, from any rank if `source` is None. The result has the `Test` of an MPI request."""
        if source is not None and all(each.tag != tag for each in self._unmatched):
            return self._comm.Irecv(buffer, source, tag)
        self._unmatched.append(receive := _Receive(self, buffer, source, tag))
        return receive

    def match(self, receive: _Receive) -> None:
        """Hand on a message that this receive would take, if there is one."""
        status, source = self._mpi.Status(), self._mpi.ANY_SOURCE if receive.source is None else receive.source
        if message := self._comm.Improbe(source, receive.tag, status):
            first = next(
                each for each in self._unmatched if each.tag == receive.tag and each.source in (None, status.source)
            )
            self._unmatched.remove(first)
            first.request = message.Irecv(first.buffer)


class _Receive:
    def __init__(self, inbox: Inbox, buffer: Any, source: int | None, tag: int) -> None:
        self._inbox, self.buffer, self.source, self.tag = inbox, buffer, source, tag
        self.request: Any = None

    def Test(self, status: Any) -> bool:
        if self.request is None:
            self._inbox.match(self)
        return self.request is not None and bool(self.request.Test(status))
