"""What `rushlight.cuda` and `rushlight.distributed` need from a GPU, beyond what every backend has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from rushlight.plugin._backend import Backend, MemoryStats, StorageT
from rushlight.plugin._call import Spec


class GpuProperties(NamedTuple):
    """The hardware, under PyTorch's names."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


class GpuEvent(Protocol):
    """A point in the work of a stream."""

    def query(self) -> bool:
        """Whether the stream has got there."""

    def synchronize(self) -> None:
        """Wait until it has, and raise the first fault so far."""

    def milliseconds_until(self, end: Any) -> float:
        """The time to another event. Both are timed, and have happened."""


class GpuStream(Protocol):
    """A queue of work on one device. It lasts as long as the process."""

    handle: int
    """Its cudaStream_t."""

    def query(self) -> bool:
        """Whether all of its work is done."""

    def synchronize(self) -> None:
        """Wait until it is, and raise the first fault so far."""

    def record(self, *, timing: bool = False, blocking: bool = False) -> GpuEvent:
        """An event for its work so far. A thread that waits for a `blocking` one sleeps, and does not spin."""

    def wait(self, event: Any) -> None:
        """Hold its later work back until an event has happened."""

    def use(self) -> None:
        """Send it this thread's work for its device."""


class GpuGraph(Protocol):
    """Recorded launches, with the memory that they were given meanwhile. It may be dropped while a replay runs."""

    def replay(self) -> None:
        """Start them on the current stream, with the addresses, numbers and preferences that they had."""


class Communicator(Protocol):
    """Collectives among GPUs. Every rank starts those of all its communicators in one order, from any thread.

    A device runs them one after another in that order, beside its other work.

    Each starts after the event `ready`, and returns an event for its end, until which the caller keeps the storages.
    It works from their starts, and `count` is the number of elements that each rank gives or gets.
    """

    def all_reduce(self, ready: Any, storage: Any, count: int) -> GpuEvent:
        """Sum in place. As in the other reductions, the dtype has at least 32 bits."""

    def reduce(self, ready: Any, storage: Any, count: int, root: int) -> GpuEvent:
        """Sum into the root's storage."""

    def reduce_scatter(self, ready: Any, target: Any, source: Any, count: int) -> GpuEvent:
        """Sum each rank's part of the sources into its target."""

    def broadcast(self, ready: Any, storage: Any, count: int, root: int) -> GpuEvent:
        """Copy the root's storage to the others."""

    def all_gather(self, ready: Any, target: Any, source: Any, count: int) -> GpuEvent:
        """Concatenate the sources in every target."""

    def close(self) -> None:
        """Give up whatever is in flight, without waiting for any other rank."""


class GpuBackend(Backend[StorageT]):
    """A backend whose launches and transfers go to the calling thread's current stream, and are ordered there."""

    # Devices

    @classmethod
    @abstractmethod
    def set_current_device(cls, index: int) -> None:
        """Choose what `current_device` says in this thread."""

    @abstractmethod
    def properties(self) -> GpuProperties:
        """What the hardware is."""

    # Streams

    @abstractmethod
    def default_stream(self) -> GpuStream:
        """The stream that every thread starts with."""

    @abstractmethod
    def current_stream(self) -> GpuStream:
        """The stream that this thread uses."""

    @abstractmethod
    def new_stream(self, priority: int) -> GpuStream:
        """Another stream, perhaps from a pool. A lower number is a higher priority."""

    @abstractmethod
    def keep_for(self, storage: StorageT, stream: Any) -> None:
        """Once the storage is dropped, keep its memory from reuse until a stream has done what it has by then."""

    def record_graph(self, launches: Callable[[], object]) -> GpuGraph:
        """Call a function, and record what it launches on the current stream in this thread, without running any of it.

        Memory that it allocates stays reserved while the graph lives, and has no values until a replay. The caller
        keeps every other storage that the launches use. What cannot be recorded, such as a wait, a transfer or work on
        another stream, raises RuntimeError. After any exception the stream is as it was before.
        """
        raise NotImplementedError(f"the device '{self.device}' cannot record graphs")

    # Memory

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that no process has taken."""

    @abstractmethod
    def peak_memory_stats(self) -> MemoryStats:
        """The most that each of the `memory_stats` has been."""

    @abstractmethod
    def reset_peak_memory_stats(self) -> None:
        """Count the peaks from now."""

    @abstractmethod
    def allocate_pinned(self, size: int) -> np.ndarray[Any, Any]:
        """That many uninitialised bytes, at least one, of page-locked host memory."""

    @abstractmethod
    def is_pinned(self, address: int) -> bool:
        """Whether host memory is page-locked."""

    @abstractmethod
    def start_upload(self, storage: StorageT, offset: int, values: np.ndarray[Any, Any]) -> None:
        """`upload`, except that a page-locked array may be kept, and read when the stream gets there."""

    @classmethod
    @abstractmethod
    def device_of(cls, address: int) -> int:
        """The index of the device that memory is on, or ValueError."""

    @abstractmethod
    def from_cuda_array(self, interface: Mapping[str, Any], owner: object) -> tuple[StorageT, Spec]:
        """`from_dlpack`, for the `__cuda_array_interface__` of an owner."""

    # Collectives

    @classmethod
    @abstractmethod
    def collectives_unavailable(cls) -> str | None:
        """Say what is missing, if there can be no communicator."""

    @abstractmethod
    def new_communicator_id(self) -> bytes:
        """What one rank makes, and all of them pass to `communicator`: at most 255 bytes."""

    @abstractmethod
    def communicator(self, identity: bytes, rank: int, ranks: int) -> Communicator:
        """This device's end of a group. It blocks until every rank has called."""
