"""What the agents of a job's machines tell each other, through the store that one of them serves."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from rushlight.distributed._errors import DistError, DistNetworkError, DistStoreError
from rushlight.distributed._joining import attempt_prefix
from rushlight.distributed._sockets import LOOPBACK, is_local, is_loopback
from rushlight.distributed._stores.base import PrefixStore, Store, attempts
from rushlight.distributed._stores.tcp import Server, TCPStore, serve
from rushlight.distributed._torchrun.settings import Settings

_FAREWELL = timedelta(seconds=5)


class _Node(NamedTuple):
    """An agent, as it introduces itself. They sort into their positions."""

    node_rank: int
    is_guest: bool
    ticket: int
    ranks: int
    nodes: int


class Nodes:
    """Once made, this agent has met all the others."""

    def __init__(self, settings: Settings) -> None:
        self._settings, venue = settings, settings.venue
        self._server = _server(settings)
        self.port = self._server.port if self._server else venue.port
        host = LOOPBACK if settings.nodes == 1 and not is_loopback(venue.host) else venue.host
        if settings.nodes > 1:
            reach = ", which no other machine can reach" * is_loopback(host)
            print(f"torchrun: {settings.nodes} nodes are to meet at {host}:{self.port}{reach}", file=sys.stderr)
        self._connection = TCPStore(host, self.port, timeout=venue.timeout)
        self._store = PrefixStore(f"torchrun/{settings.run_id}", self._connection)
        try:
            ticket, everyone = self._meet()
        except DistError:
            self.leave()
            raise
        self.position = [node.ticket for node in everyone].index(ticket)
        self.first_rank = sum(node.ranks for node in everyone[: self.position])
        self.world_size = sum(node.ranks for node in everyone)

    def _meet(self) -> tuple[int, list[_Node]]:
        settings = self._settings
        if (ticket := self._store.add("come", 1)) > settings.nodes:
            raise DistStoreError(f"the job at port {self.port} has all its nodes already; give this one another port")
        self._connection._bequeath(f"torchrun/{settings.run_id}/left", f"{settings.node_rank} ")
        own = _Node(settings.node_rank, not self._server, ticket, settings.ranks, settings.nodes)
        self._store.append("nodes", json.dumps(own) + "\n")
        for _ in attempts(settings.venue.timeout):
            lost = self.lost()
            everyone = sorted(_Node(*json.loads(line)) for line in self._store.get("nodes").splitlines())
            if len({node.nodes for node in everyone}) > 1:
                raise DistStoreError(f"the nodes disagree on --nnodes: {[node.nodes for node in everyone]}")
            positions = [node.node_rank for node in everyone]
            if settings.venue.static and len(set(positions)) < len(positions):
                raise DistStoreError(f"each node needs a --node-rank of its own, but they have {positions}")
            if len(everyone) == settings.nodes:
                return ticket, everyone
            if lost:
                raise DistNetworkError("the torchrun of another node has ended before all had come")
        seconds = settings.venue.timeout.total_seconds()
        raise DistStoreError(f"Timed out after {seconds:g} s: {len(everyone)} of {settings.nodes} nodes have come")

    def attempt(self, number: int) -> Store:
        """The keys of one attempt at the job, once the ranks of the one before have ended on every machine."""
        store = PrefixStore(attempt_prefix(self._settings.run_id, number), self._connection)
        store.add("ready", 1)
        for _ in attempts(self._settings.venue.timeout):
            lost = self.lost()
            if store.add("ready", 0) == self._settings.nodes:
                return store
            if lost:
                break
        raise DistNetworkError("the ranks cannot be started, as the torchrun of another node has ended or stalled")

    def lost(self) -> int:
        """How many agents have ended. Ask this first: what one has done before it ended will then be seen too."""
        return len(self._store.compare_set("left", "", "").split())

    def leave(self) -> None:
        """Keep the store up for a moment, until the others have learnt how the job ended."""
        with suppress(DistError):
            for _ in attempts(_FAREWELL) if self._server else ():
                if self.lost() >= min(self._store.add("come", 0), self._settings.nodes) - 1:
                    break


def _server(settings: Settings) -> Server | None:
    venue = settings.venue
    if settings.nodes == 1:
        try:
            return serve(venue.host if is_loopback(venue.host) else LOOPBACK, venue.port)
        except DistNetworkError:
            if venue.static:
                raise
            return serve(LOOPBACK, 0)  # under c10d, jobs may name the same endpoint
    if venue.is_host:
        return serve(venue.host, venue.port, remote_clients=True)
    if venue.is_host is None and is_local(venue.host):
        with suppress(DistNetworkError):  # another agent on this machine was first
            return serve(venue.host, venue.port, remote_clients=True)
    return None
