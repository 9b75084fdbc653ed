"""The state of the emulated GPUs. Work runs as late as CUDA's rules of ordering allow."""

import ctypes
import itertools
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np

DEVICES, CAPACITY = 2, 2**30
QUEUE_LENGTH = 1024
PATIENCE = 100
"""How often the host may ask whether some work is done, before it is."""

lock = threading.RLock()
handles = itertools.count(16)
blocks = {}
"""By their addresses. That of pinned memory has None for its device."""
counts = SimpleNamespace(waits=0, loads=0, collectives=0, handles=0, last_compute_type=None)
releases = SimpleNamespace(cupy=12, nvrtc=12, cublas=12, cusolver=12)
"""The CUDA that each belongs to."""


class Current(threading.local):
    def __init__(self):
        self.device, self.streams, self.allocator = 0, {}, None


current = Current()


class Queue:
    """A stream."""

    def __init__(self, device, *, independent=False):
        self.device, self.independent, self.work, self.finished = device, independent, deque(), 0
        self.capture = None
        """While it is being captured: the `work` so far, and whether the mode is `relaxed` and the capture `spoilt`."""

    def forbid_in_capture(self, call):
        if self.capture:
            self.capture.spoilt = True
            raise RuntimeError(f"cudaErrorStreamCaptureUnsupported: {call}")

    def mark(self):
        return Mark(self, self.finished + len(self.work))

    def add(self, work, after=()):
        assert self.device == current.device, "the stream is not the current device's"
        if self.capture:
            assert not after, "a capture cannot depend on work outside it"
            if self.capture.spoilt:
                raise RuntimeError("cudaErrorStreamCaptureInvalidated")
            self.capture.work.append(work)
            return
        with lock:
            if self is defaults[self.device]:
                for each in queues.values():
                    if each.device == self.device and not each.independent:
                        each.forbid_in_capture("work on the legacy stream")
            default = defaults[self.device]
            partners = [each for each in queues.values() if each.device == self.device and not each.independent]
            partners = partners if self is default else [] if self.independent else [default]
            self.work.append(([*after, *(each.mark() for each in partners if each.work)], work))
            if len(self.work) > QUEUE_LENGTH:
                self.mark().reach()


class Mark:
    """A position in a stream."""

    def __init__(self, queue, position):
        self.queue, self.position, self.asked = queue, position, 0

    def reach(self):
        with lock, np.errstate(all="ignore"):
            while self.queue.finished < self.position:
                marks, work = self.queue.work.popleft()
                for mark in marks:
                    mark.reach()
                self.queue.finished += 1
                work()

    def is_reached(self):
        self.asked += 1
        if self.asked > PATIENCE:
            self.reach()
        return self.queue.finished >= self.position


defaults = [Queue(device) for device in range(DEVICES)]
queues = {}
_library_streams = {}


def queue(handle):
    return defaults[current.device] if handle in (0, 1) else queues[handle]


def current_queue():
    stream = current.streams.get(current.device)
    return queue(stream.ptr if stream else 0)


def enqueue(work):
    """On the current stream, as CuPy's bindings of the libraries do."""
    current_queue().add(work)


def finish(device):
    for each in [defaults[device], *queues.values()]:
        if each.device == device:
            each.mark().reach()


def forbid_unless_relaxed(call):
    for each in list(queues.values()):
        if each.capture and not each.capture.relaxed:
            each.forbid_in_capture(call)


def allocate(size, device):
    forbid_unless_relaxed("an allocation")
    if device is not None and taken(device) + size > CAPACITY:
        raise MemoryError
    memory = np.full(size + 256, 0xA5, np.uint8)
    address = memory.ctypes.data + -memory.ctypes.data % 256
    blocks[address] = SimpleNamespace(memory=memory, size=size, device=device, managed=False, chunks={})
    return address


def taken(device):
    return sum(block.size for block in list(blocks.values()) if block.device == device)


def block_at(address):
    return blocks.get(address) or next(
        (block for start, block in list(blocks.items()) if start <= address < start + block.size), None
    )


def view(address, dtype, shape, strides=None):
    """Memory as an array, with strides in elements. By default it is column-major."""
    dtype = np.dtype(dtype)
    strides = strides or [int(np.prod(shape[:dim])) for dim in range(len(shape))]
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [stride * dtype.itemsize for stride in strides])


def device_view(address, dtype, shape, strides=None):
    """`view`, of what must lie within one allocation of the current device."""
    array, block = view(address, dtype, shape, strides), block_at(address)
    assert getattr(block, "device", None) == current.device, "the memory is not the current device's"
    ends = (start + size for start, size in list(block.chunks.items()) if start <= address < start + size)
    assert np.lib.array_utils.byte_bounds(array)[1] <= next(ends, np.lib.array_utils.byte_bounds(block.memory)[1])
    assert array.flags.aligned
    return array


def matrix(address, dtype, rows, columns, leading):
    assert rows <= leading < 2**31, "the libraries refuse this leading dimension"
    return device_view(address, dtype, (rows, columns), (1, leading))


def new_handle():
    """That of a library, which belongs to the current device."""
    return next(handles) * DEVICES + current.device


def use_library(handle):
    """Streams that share a handle share its workspace, and then results may vary from run to run."""
    check_handle(handle)
    if current_queue().capture:
        raise NotImplementedError("CuPy refuses to call the libraries during stream capture")
    assert _library_streams.setdefault(handle, current_queue()) is current_queue(), "two streams share a handle"


def check_handle(handle):
    assert handle % DEVICES == current.device, "the handle is not the current device's"
