"""Ranks find each other in a store, in which earlier meetings, finished or not, may have left their keys."""

from __future__ import annotations

import itertools
import json
import uuid
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from rushlight.distributed._errors import DistNetworkError, DistStoreError
from rushlight.distributed._stores.base import Store, attempts

_CALL = "rushlight/call"


class Meeting:
    """Rank 0 calls a meeting under a new name, and each of the others answers every call until one is its own."""

    def __init__(self, store: Store, rank: int, size: int, timeout: timedelta, check: Callable[[], object]) -> None:
        """`check` raises if there is no use in waiting any longer."""
        self.store, self.rank, self.size, self._timeout, self.check = store, rank, size, timeout, check
        self.name = uuid.uuid4().hex
        """The same on all ranks once they have been introduced, and no other meeting's."""
        self._rounds = itertools.count()

    def introduce(self, about: Any, family: str | None) -> list[Any]:
        """What each rank says about itself. Ranks that know their `family` keep away from another family's meeting."""
        own = {"id": self.name, "size": self.size, "about": about}
        roster = self._call(own, family) if self.rank == 0 else self._answer(own, family)
        for rank, entry in enumerate(roster):
            if entry["size"] != len(roster):
                raise DistStoreError(f"world_size is {len(roster)} on rank 0, but {entry['size']} on rank {rank}")
        return [entry["about"] for entry in roster]

    def _call(self, own: dict[str, Any], family: str | None) -> list[Any]:
        self._write(0, "answer", own)
        self.store.set(_CALL, json.dumps([self.name, family]))
        roster = self._collect("answer")
        self._write(0, "roster", roster)
        return roster

    def _answer(self, own: dict[str, Any], family: str | None) -> list[Any]:
        text, answered = json.dumps(own), False

        def awaited() -> str:
            return "the other ranks" if answered else "rank 0, or another process has taken its place"

        for _ in self.waiting(awaited):
            try:
                if not self.store.check([_CALL]):
                    continue
                self.name, caller = json.loads(self.store.get(_CALL))
                if family and caller and family != caller:
                    continue
                answered = self.store.compare_set(self._key(self.rank, "answer"), "", text) == text.encode()
                roster = self._read(0, "roster") if answered else None
                if roster and self.rank < len(roster):
                    return list(roster)
            except DistNetworkError:
                if answered:  # or else it was the server of an earlier meeting, which rank 0 has closed since
                    raise
        raise AssertionError("waiting ends by raising")

    def gather(self, value: Any) -> list[Any]:
        """A value from each rank."""
        topic = str(next(self._rounds))
        self._write(self.rank, topic, value)
        if self.rank == 0:
            self._write(0, f"all {topic}", self._collect(topic))
        return list(self._collect(f"all {topic}", ranks=1)[0])

    def _collect(self, topic: str, ranks: int | None = None) -> list[Any]:
        values: list[Any] = []

        def absent() -> str:
            return f"ranks {[rank for rank in range(ranks or self.size) if self._read(rank, topic) is None]}"

        for _ in self.waiting(absent):
            while len(values) < (ranks or self.size) and (value := self._read(len(values), topic)) is not None:
                values.append(value)
            if len(values) == (ranks or self.size):
                break
        return values

    def waiting(self, awaited: Callable[[], str]) -> Iterator[None]:
        """Paces a loop that waits for other ranks, and raises if they fail or take too long."""
        for _ in attempts(self._timeout):
            yield
            self.check()
        raise DistStoreError(
            f"Timed out after {self._timeout.total_seconds():g} s in init_process_group: rank {self.rank} of "
            f"{self.size} waits for {awaited()}. Each rank must be started once, with the same world_size and address."
        )

    def _key(self, rank: int, topic: str) -> str:
        return f"rushlight/{self.name}/{topic}/{rank}"

    def _write(self, rank: int, topic: str, value: Any) -> None:
        self.store.set(self._key(rank, topic), json.dumps(value))

    def _read(self, rank: int, topic: str) -> Any:
        key = self._key(rank, topic)
        return json.loads(self.store.get(key)) if self.store.check([key]) else None
