import ctypes
import weakref
from collections import defaultdict

from . import _machine, runtime
from ._machine import current


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.ptr = runtime.eventCreateWithFlags(
            block * runtime.eventBlockingSync | disable_timing * runtime.eventDisableTiming
        )
        weakref.finalize(self, runtime.eventDestroy, self.ptr).atexit = False

    @property
    def done(self):
        return runtime.eventQuery(self.ptr) == 0

    def record(self, stream=None):
        runtime.eventRecord(self.ptr, (stream or get_current_stream()).ptr)

    def synchronize(self):
        runtime.eventSynchronize(self.ptr)


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = 0 if null else runtime.streamCreateWithPriority(non_blocking * runtime.streamNonBlocking, priority)

    @property
    def done(self):
        return runtime.streamQuery(self.ptr) == 0

    def synchronize(self):
        runtime.streamSynchronize(self.ptr)

    def wait_event(self, event):
        runtime.streamWaitEvent(self.ptr, event.ptr)

    def use(self):
        assert _machine.queue(self.ptr).device == current.device
        current.streams[current.device] = self


Stream.null = Stream(null=True)


def get_current_stream(device_id=-1):
    return current.streams.get(current.device if device_id == -1 else device_id, Stream.null)


def get_elapsed_time(start_event, end_event):
    return runtime.eventElapsedTime(start_event.ptr, end_event.ptr)


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self._owner, self.device_id = ptr, size, owner, device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class MemoryPool:
    """It hands a block out again as soon as it is dropped, on the same stream."""

    def __init__(self):
        self._free = defaultdict(list)

    def malloc(self, size):
        free = self._free[current.device, get_current_stream().ptr, size]
        if not free and runtime.memGetInfo()[0] < size:
            self.free_all_blocks()
        address = free.pop() if free else _machine.allocate(size, current.device)
        return MemoryPointer(UnownedMemory(address, size, _Lease(free, address), current.device), 0)

    def total_bytes(self):
        return _machine.taken(current.device)

    def free_all_blocks(self, stream=None):
        _machine.finish(current.device)
        for (device, *_), free in list(self._free.items()):
            while free and device == current.device:
                del _machine.blocks[free.pop()]


class _Lease:
    def __init__(self, free, address):
        self.free, self.address = free, address

    def __del__(self):
        self.free.append(self.address)


class PinnedMemoryPool:
    def __init__(self):
        self._free = defaultdict(list)

    def malloc(self, size):
        size = 1 << (size - 1).bit_length()
        free = self._free[size]
        memory = (ctypes.c_char * size).from_address(address := free.pop() if free else runtime.hostAlloc(size, 0))
        memory.lease = _Lease(free, address)
        return memory

    def free_all_blocks(self):
        for free in list(self._free.values()):
            while free:
                del _machine.blocks[free.pop()]


_device_pool, _pinned_pool = MemoryPool(), PinnedMemoryPool()


def alloc_pinned_memory(size):
    return _pinned_pool.malloc(size)
