import ctypes
import time
from types import SimpleNamespace

from . import _machine
from ._machine import counts, current, queue

CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_C_32F, CUDA_C_64F, CUDA_R_16BF = 0, 1, 2, 4, 5, 14
memoryTypeUnregistered, memoryTypeHost, memoryTypeDevice, memoryTypeManaged = range(4)
memcpyHostToDevice, memcpyDeviceToHost = 1, 2
hostAllocPortable, hostAllocMapped = 1, 2
eventBlockingSync, eventDisableTiming = 1, 2
streamCaptureModeGlobal, streamCaptureModeThreadLocal, streamCaptureModeRelaxed = range(3)
streamLegacy = streamNonBlocking = 1

_events = {}


def getDeviceCount():
    return _machine.DEVICES


def setDevice(device):
    assert 0 <= device < _machine.DEVICES
    current.device = device


def getDeviceProperties(device):
    return {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": _machine.CAPACITY,
        "multiProcessorCount": 1,
    }


def memGetInfo():
    return _machine.CAPACITY - _machine.taken(current.device), _machine.CAPACITY


def hostAlloc(size, flags):
    return _machine.allocate(size, None)


def pointerGetAttributes(ptr):
    block = _machine.block_at(ptr)
    kind = memoryTypeUnregistered if not block else memoryTypeHost if block.device is None else memoryTypeDevice
    kind = memoryTypeManaged if block and block.managed else kind
    return SimpleNamespace(type=kind, device=(block.device or 0) if block else -2)


def memcpyAsync(dst, src, size, kind, stream):
    on_device, on_host = {memcpyHostToDevice: (dst, src), memcpyDeviceToHost: (src, dst)}[kind]
    _machine.device_view(on_device, "u1", (size,))
    assert on_host
    queue(stream).add(lambda: ctypes.memmove(dst, src, size))


def memcpyPeer(dst, dstDevice, src, srcDevice, size):
    for address, device in (dst, dstDevice), (src, srcDevice):
        assert _machine.block_at(address).device == device
        _machine.finish(device)
    ctypes.memmove(dst, src, size)


def deviceSynchronize():
    for each in list(_machine.queues.values()):
        if each.device == current.device:
            each.forbid_in_capture("cudaDeviceSynchronize")
    counts.waits += 1
    _machine.finish(current.device)


def streamCreateWithPriority(flags, priority):
    handle = next(_machine.handles)
    _machine.queues[handle] = _machine.Queue(current.device, independent=flags == streamNonBlocking)
    return handle


def streamSynchronize(stream):
    queue(stream).forbid_in_capture("cudaStreamSynchronize")
    counts.waits += 1
    queue(stream).add(lambda: None)
    queue(stream).mark().reach()


def streamQuery(stream):
    queue(stream).forbid_in_capture("cudaStreamQuery")
    return int(bool(queue(stream).work))


def streamWaitEvent(stream, event, flags=0):
    queue(stream).add(lambda: None, after=[_events[event].mark])


def eventCreateWithFlags(flags):
    handle = next(_machine.handles)
    _events[handle] = SimpleNamespace(device=current.device, timed=not flags & eventDisableTiming)
    return handle


def eventDestroy(event):
    del _events[event]


def eventRecord(event, stream):
    assert not queue(stream).capture, "the event would stand for no work"
    found = _events[event]
    assert found.device == queue(stream).device
    queue(stream).add(lambda: setattr(found, "time", time.perf_counter()))
    found.mark = queue(stream).mark()


def eventQuery(event):
    return int(not _events[event].mark.is_reached())


def eventSynchronize(event):
    counts.waits += not _events[event].mark.is_reached()
    _events[event].mark.reach()


def eventElapsedTime(start, end):
    assert _events[start].timed
    assert _events[end].timed
    return 1000 * (_events[end].time - _events[start].time)
