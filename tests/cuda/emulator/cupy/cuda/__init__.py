import contextlib
import ctypes
import weakref
from collections import defaultdict
from types import SimpleNamespace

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

    def begin_capture(self, mode=None):
        queue = _machine.queue(self.ptr)
        if not self.ptr or queue.capture:
            raise RuntimeError("neither the legacy stream nor one that is being captured can be captured")
        queue.capture = SimpleNamespace(work=[], relaxed=mode in (None, runtime.streamCaptureModeRelaxed), spoilt=False)

    def end_capture(self):
        queue = _machine.queue(self.ptr)
        capture, queue.capture = queue.capture, None
        if capture.spoilt:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        graph = Graph()
        graph._work, graph._device, graph._latest = capture.work, queue.device, []
        return graph


class Graph:
    def launch(self, stream=None):
        queue = _machine.queue((stream or get_current_stream()).ptr)
        assert queue.device == self._device
        queue.add(lambda work=self._work: [step() for step in work], after=self._latest)
        self._latest = [queue.mark()]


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
    """It cuts a request out of the smallest free chunk of its stream, and gives back only whole blocks."""

    def __init__(self, allocator=None):
        self._blocks = {}
        """By their addresses: the device and the stream of each, and its size."""
        self._free = defaultdict(dict)
        """For a device and a stream, the end of each free chunk by its block and its start."""
        self._dropped = []

    def malloc(self, size):
        size, arena = -(-size // 512) * 512, (current.device, get_current_stream().ptr)
        with _machine.lock:
            self._merge_dropped()
            free = self._free[arena]
            if fitting := [(end - start, block, start) for (block, start), end in free.items() if end - start >= size]:
                _, block, start = min(fitting)
                if (end := free.pop((block, start))) > start + size:
                    free[block, start + size] = end
            else:
                if runtime.memGetInfo()[0] < size:
                    self.free_all_blocks()
                block = start = _machine.allocate(size, current.device)
                self._blocks[block] = arena, size
            _machine.blocks[block].chunks[start] = size
        lease = _Lease(self._dropped, (block, start, start + size))
        return MemoryPointer(UnownedMemory(start, size, lease, current.device), 0)

    def _merge_dropped(self):
        while self._dropped:
            block, start, end = self._dropped.pop()
            if block in self._blocks:
                free = self._free[self._blocks[block][0]]
                _machine.blocks[block].chunks.pop(start, None)
                start = next((key[1] for key, last in free.items() if (key[0], last) == (block, start)), start)
                free[block, start] = free.pop((block, end), end)

    def total_bytes(self):
        return sum(size for (device, _), size in list(self._blocks.values()) if device == current.device)

    def free_all_blocks(self, stream=None):
        with _machine.lock:
            _machine.finish(current.device)
            self._merge_dropped()
            for block, (arena, size) in list(self._blocks.items()):
                if arena[0] == current.device and self._free[arena].get((block, block)) == block + size:
                    del self._free[arena][block, block], self._blocks[block], _machine.blocks[block]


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


@contextlib.contextmanager
def using_allocator(allocator=None):
    outer, current.allocator = current.allocator, allocator
    try:
        yield
    finally:
        current.allocator = outer


def alloc(size):
    return (current.allocator or _device_pool.malloc)(size)


def malloc_managed(size):
    address = _machine.allocate(size, current.device)
    _machine.blocks[address].managed = True
    return MemoryPointer(UnownedMemory(address, size, None, current.device), 0)


def alloc_pinned_memory(size):
    return _pinned_pool.malloc(size)
