"""What every store does, and the two that need nothing outside their process."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, Final, Self

from rushlight._define.arguments import as_int
from rushlight.distributed._errors import DistStoreError

__all__ = ["HashStore", "PrefixStore", "Store"]

STORE_TIMEOUT: Final = timedelta(minutes=5)
_FIRST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.001, 0.05


def attempts(timeout: timedelta) -> Iterator[None]:
    """Paces a loop that waits for another process, and ends it in time. A timeout of zero is none."""
    deadline, nap = time.monotonic() + timeout.total_seconds(), _FIRST_NAP_SECONDS
    yield
    while not timeout or time.monotonic() < deadline:
        time.sleep(nap)
        nap = min(1.5 * nap, _LONGEST_NAP_SECONDS)
        yield


class Table:
    """The contents of a store. A value has a character for each byte, so that requests and answers are JSON."""

    READS: Final = "get", "keys"

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._lock = threading.Lock()

    def answer(self, *request: Any) -> Any:
        """Carry out a request, as one step. The answer is None where it finds no key, or cannot add to its value."""
        values = self._values
        with self._lock:
            match request:
                case "get", str(key):
                    return values.get(key)
                case "keys", str(prefix):
                    return [key.removeprefix(prefix) for key in values if key.startswith(prefix)]
                case "delete", str(key):
                    return values.pop(key, None)
                case "set", str(key), str(value):
                    values[key] = value
                case "append", str(key), str(value):
                    values[key] = values.get(key, "") + value
                case "add", str(key), int(amount):
                    if values.get(key, "0").removeprefix("-").isdecimal():
                        values[key] = str(int(values.get(key, 0)) + amount)
                        return int(values[key])
                case "swap", str(key), str(expected), str(desired):
                    if values.get(key, "") == expected:
                        values[key] = desired
                    return values.get(key, expected)
                case _:
                    raise ValueError("not a request to a store")
        return None


class Store:
    """The base of stores. Keys are strings, and values are given as strings or bytes and returned as bytes."""

    _timeout = STORE_TIMEOUT

    def _answer(self, *request: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not implement the request {request[0]!r}")

    def _ask(self, verb: str, key: str, *operands: object) -> Any:
        if not isinstance(key, str):
            raise TypeError(f"the key of a store must be a string, not {key!r}")
        return self._answer(verb, key, *operands)

    @property
    def timeout(self) -> timedelta:
        """How long `get` and `wait` wait."""
        return self._timeout

    def set_timeout(self, timeout: timedelta) -> None:
        """Change `timeout`."""
        self._timeout = timeout

    def set(self, key: str, value: str | bytes) -> None:
        """Give a key a value, in place of any that it has."""
        self._ask("set", key, _as_text(value))

    def get(self, key: str) -> bytes:
        """The value of a key, once it has one."""
        for _ in attempts(self._timeout):
            if (value := self._ask("get", key)) is not None:
                return _as_bytes(value)
        raise DistStoreError(f"wait timeout after {self._timeout.total_seconds():g} s, keys: {key}")

    def add(self, key: str, amount: int) -> int:
        """Add to a counter, which starts at 0, and return the total."""
        total: int | None = self._ask("add", key, int(as_int(amount)))
        if total is None:
            raise ValueError(f"cannot add to the key {key!r}, whose value is not an integer")
        return total

    def append(self, key: str, value: str | bytes) -> None:
        """Extend the value of a key, which starts empty."""
        self._ask("append", key, _as_text(value))

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        """Set a key if it has the expected value, where "" expects none. Returns its value, or else the expected."""
        return _as_bytes(self._ask("swap", key, _as_text(expected_value), _as_text(desired_value)))

    def delete_key(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return self._ask("delete", key) is not None

    def check(self, keys: Sequence[str]) -> bool:
        """Whether all the keys have values."""
        if isinstance(keys, str):
            raise TypeError(f"expected a list of keys, not the string {keys!r}")
        return all(self._ask("get", key) is not None for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        """Block until all the keys have values."""
        timeout = self._timeout if timeout is None else timeout
        if not any(self.check(keys) for _ in attempts(timeout)):
            raise DistStoreError(f"wait timeout after {timeout.total_seconds():g} s, keys: {', '.join(keys)}")

    def barrier(self, key: str, world_size: int, timeout: timedelta | None = None) -> None:
        """Block until `world_size` callers have come with this key."""
        timeout = self._timeout if timeout is None else timeout
        self.add(key, 1)
        if not any(int(self.get(key)) >= world_size for _ in attempts(timeout)):
            raise DistStoreError(
                f"Timed out after {timeout.total_seconds():g} s: {int(self.get(key))} of {world_size} came to {key!r}"
            )

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        """`get` of each key."""
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        """`set` of each key."""
        for key, value in list(zip(keys, values, strict=True)):
            self.set(key, value)

    def list_keys(self) -> list[str]:
        """The keys that have values."""
        return list(self._ask("keys", ""))

    def num_keys(self) -> int:
        """How many keys have values."""
        return len(self.list_keys())

    def has_extended_api(self) -> bool:
        """True: there are `append`, `multi_get` and `multi_set`."""
        return True

    def clone(self) -> Self:
        """The store itself, which threads may share."""
        return self


class HashStore(Store):
    """A store for the threads of one process."""

    def __init__(self) -> None:
        self._table = Table()

    def _answer(self, *request: Any) -> Any:
        return self._table.answer(*request)


class PrefixStore(Store):
    """The keys of another store that begin with `prefix/`."""

    def __init__(self, prefix: str, store: Store) -> None:
        self._prefix, self.underlying_store, self._timeout = prefix, store, store.timeout

    def _answer(self, *request: Any) -> Any:
        verb, key, *operands = request
        return self.underlying_store._answer(verb, f"{self._prefix}/{key}", *operands)


def _as_text(value: str | bytes) -> str:
    if not isinstance(value, str | bytes | bytearray):
        raise TypeError(f"the value of a key must be a string or bytes, not {value!r}")
    return (value.encode() if isinstance(value, str) else value).decode("latin-1")


def _as_bytes(text: str) -> bytes:
    return text.encode("latin-1")
