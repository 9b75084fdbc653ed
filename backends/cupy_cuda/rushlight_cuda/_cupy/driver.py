"""One GPU's memory, kernels and streams."""

from __future__ import annotations

import bisect
import ctypes
from functools import cached_property
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, get_current_stream, runtime
from numpy.typing import NDArray

from rushlight.plugin import DType, GpuProperties
from rushlight_cuda._capture import recording, refuse
from rushlight_cuda._cupy import compiler
from rushlight_cuda._cupy.streams import Stream
from rushlight_cuda._faults import Faults
from rushlight_cuda._geometry import Shape
from rushlight_cuda._source import OPTIONS

_POOL_LIMITS = 1 << 20, 32 << 20
"""The largest blocks of each pool but the last.

A pool cuts a request out of any free block that is larger, and cannot give that back while a piece is in use. With
sizes kept apart, a loss that outlives its step pins a megabyte at most, and a small weight 32.
"""


def device_count() -> int:
    """How many GPUs there are. Raises RuntimeError if there is none, or the driver is missing or too old."""
    return int(runtime.getDeviceCount())


def device_of(address: int) -> int | None:
    """The GPU that memory is on, if any."""
    found = runtime.pointerGetAttributes(address)
    return int(found.device) if found.type in (runtime.memoryTypeDevice, runtime.memoryTypeManaged) else None


class Driver:
    """The GPU of one index."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.activate()
        found = runtime.getDeviceProperties(index)
        self.properties = GpuProperties(
            found["name"].decode(),
            found["major"],
            found["minor"],
            found["totalGlobalMem"],
            found["multiProcessorCount"],
        )
        self._architecture = compiler.architecture_for(found["major"], found["minor"])
        self.toolchain = f"NVRTC {compiler.version()} {self._architecture} {OPTIONS}"
        """All that a compiled image depends on, beside its source."""
        # Large blocks share CuPy's own pool, so that neither runs out of memory while the other has much to spare.
        self._pools = [*(cupy.cuda.MemoryPool() for _ in _POOL_LIMITS), cupy.get_default_memory_pool()]
        # With unified addressing, kernels reach such memory at the host's address. It is never freed.
        mapped = runtime.hostAlloc(ctypes.sizeof(Faults.Fields), runtime.hostAllocMapped | runtime.hostAllocPortable)
        self.faults = Faults(mapped, self.block)

    def activate(self) -> None:
        """Make this the thread's current device."""
        runtime.setDevice(self.index)

    # Memory

    def allocate(self, size: int) -> Any:
        """The owner of that many bytes, whose address is its `ptr`; or MemoryError."""
        runtime.setDevice(self.index)
        pool = self._pools[bisect.bisect_left(_POOL_LIMITS, size)]
        try:
            return pool.malloc(size)
        except MemoryError:
            self.free_unused()
            return pool.malloc(size)

    def reserved_bytes(self) -> int:
        """What the pools hold, in use or not."""
        self.activate()
        return sum(pool.total_bytes() for pool in self._pools)

    def free_unused(self) -> None:
        """Shrink the pools, on the device and of pinned memory."""
        self.activate()
        for pool in *self._pools, cupy.get_default_pinned_memory_pool():
            pool.free_all_blocks()

    def free_bytes(self) -> int:
        """What no process has taken."""
        self.activate()
        return int(runtime.memGetInfo()[0])

    def allocate_pinned(self, size: int) -> NDArray[np.uint8]:
        """Uninitialised, page-locked host memory."""
        self.activate()
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def is_pinned(self, address: int) -> bool:
        """Whether host memory is page-locked."""
        self.activate()
        return bool(runtime.pointerGetAttributes(address).type == runtime.memoryTypeHost)

    def start_upload(self, address: int, values: NDArray[Any]) -> None:
        """Copy a contiguous array, which must stay as it is until the current stream has got there."""
        refuse("a copy from the host")
        self.activate()
        stream = get_current_stream(self.index).ptr
        runtime.memcpyAsync(address, values.ctypes.data, values.nbytes, runtime.memcpyHostToDevice, stream)

    def download(self, values: NDArray[Any], address: int) -> None:
        """Fill a contiguous array, after the current stream's earlier work."""
        refuse("a copy to the host")
        self.activate()
        stream = get_current_stream(self.index).ptr
        runtime.memcpyAsync(values.ctypes.data, address, values.nbytes, runtime.memcpyDeviceToHost, stream)
        runtime.streamSynchronize(stream)

    def copy_from_peer(self, address: int, peer: Driver, source: int, size: int) -> None:
        """Copy bytes from another GPU, in order with all work on both."""
        refuse("a copy between GPUs")
        self.activate()
        runtime.memcpyPeer(address, self.index, source, peer.index, size)

    # Arrays of other libraries

    def lend(self, address: int, span: int, owner: object, dtype: DType, shape: Shape, strides: Shape) -> Any:
        """An array that keeps the owner alive, and orders a consumer's stream after the current one."""
        refuse("sharing memory with another library")
        self.activate()
        memory = cupy.cuda.UnownedMemory(address, span * dtype.itemsize, owner, self.index)
        steps = tuple(stride * dtype.itemsize for stride in strides)
        return cupy.ndarray(shape, dtype.numpy, cupy.cuda.MemoryPointer(memory, 0), steps)

    def borrow(self, source: Any) -> tuple[int, Any]:
        """The address of a DLPack producer's first element, and an array over it that is ready on the stream."""
        refuse("sharing memory with another library")
        self.activate()
        array = cupy.from_dlpack(source)
        return array.data.ptr, array

    def wait_for_foreign(self, handle: int) -> None:
        """Hold the current stream back until a cudaStream_t has done its work so far."""
        refuse("a wait")
        self.activate()
        event = cupy.cuda.Event(disable_timing=True)
        runtime.eventRecord(event.ptr, handle)
        get_current_stream(self.index).wait_event(event)

    # Kernels

    def compile(self, source: str) -> bytes:
        """An image for this GPU."""
        return compiler.compile_for(self._architecture, source, OPTIONS)

    def load(self, image: bytes) -> int:
        """The kernel of an image, which stays loaded."""
        self.activate()
        return int(driver.moduleGetFunction(driver.moduleLoadData(image), "kernel"))

    def launch(self, function: int, blocks: int, threads: int, arguments: bytes) -> None:
        """Start a kernel whose one parameter is a struct of these bytes."""
        if recording.capture:
            recording.capture.require_own(self)
        parameters = ctypes.c_char_p(arguments)  # in memory, an array of one pointer
        runtime.setDevice(self.index)
        stream = get_current_stream(self.index).ptr
        driver.launchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, ctypes.addressof(parameters), 0)

    # Streams

    def block(self) -> None:
        """Wait for every stream."""
        refuse("a wait")
        self.activate()
        runtime.deviceSynchronize()

    def new_stream(self, priority: int, *, independent: bool) -> Stream:
        """A stream that takes turns with the default one, unless it is `independent`."""
        self.activate()
        return Stream(cupy.cuda.Stream(non_blocking=independent, priority=priority), self.index, self.faults)

    @cached_property
    def collective_stream(self) -> Stream:
        """That of all communicators, two of which may deadlock if they run at once. No other stream waits for it."""
        return self.new_stream(0, independent=True)

    def default_stream(self) -> Stream:
        """CUDA's legacy default stream."""
        return Stream(cupy.cuda.Stream.null, self.index, self.faults)

    def current_stream(self) -> Stream:
        """The one that this thread's work goes to."""
        return Stream(get_current_stream(self.index), self.index, self.faults)
