"""NCCL."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cupy.cuda import nccl

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._cupy.streams import Event
    from rushlight_cuda._memory import Storage


def is_available() -> bool:
    """Whether the library was found. If not, nothing else here works."""
    return bool(nccl.available)


def new_identity(driver: Driver) -> bytes:
    """An ncclUniqueId."""
    driver.activate()
    return bytes(nccl.get_unique_id())


def _as_terms(storage: Storage, count: int) -> tuple[int, int]:
    """A count and an ncclDataType_t, under which a complex number is two real ones."""
    dtype = storage.dtype
    kind = {"complex64": "float32", "complex128": "float64"}.get(dtype.name, dtype.name)
    return 2 * count if dtype.is_complex else count, getattr(nccl, f"NCCL_{kind.upper()}")


def _as_bytes(storage: Storage, count: int) -> tuple[int, int]:
    return count * storage.dtype.itemsize, nccl.NCCL_UINT8


class Communicator:
    """The contract's."""

    def __init__(self, driver: Driver, identity: bytes, rank: int, ranks: int) -> None:
        self._activate, self._stream = driver.activate, driver.collective_stream
        self._activate()
        self._native = nccl.NcclCommunicator(ranks, identity, rank)

    def _enqueue(self, ready: Event, collective: Any, target: Storage, source: Storage, *arguments: int) -> Event:
        self._stream.wait(ready)
        collective(source.address, target.address, *arguments, self._stream.handle)
        return self._stream.record()

    def all_reduce(self, ready: Event, storage: Storage, count: int) -> Event:
        terms = _as_terms(storage, count)
        return self._enqueue(ready, self._native.allReduce, storage, storage, *terms, nccl.NCCL_SUM)

    def reduce(self, ready: Event, storage: Storage, count: int, root: int) -> Event:
        terms = _as_terms(storage, count)
        return self._enqueue(ready, self._native.reduce, storage, storage, *terms, nccl.NCCL_SUM, root)

    def reduce_scatter(self, ready: Event, target: Storage, source: Storage, count: int) -> Event:
        terms = _as_terms(target, count)
        return self._enqueue(ready, self._native.reduceScatter, target, source, *terms, nccl.NCCL_SUM)

    def broadcast(self, ready: Event, storage: Storage, count: int, root: int) -> Event:
        return self._enqueue(ready, self._native.broadcast, storage, storage, *_as_bytes(storage, count), root)

    def all_gather(self, ready: Event, target: Storage, source: Storage, count: int) -> Event:
        return self._enqueue(ready, self._native.allGather, target, source, *_as_bytes(source, count))

    def close(self) -> None:
        self._activate()
        self._native.abort()
