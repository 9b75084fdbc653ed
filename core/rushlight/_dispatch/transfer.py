"""Moves arrays between NumPy and devices, and from one device to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._base import layout
from rushlight._base.dtypes import from_numpy_dtype
from rushlight._dispatch.array import Array, ArrayT, allocate
from rushlight._dispatch.quarantine import check_export, settle
from rushlight._dispatch.running import run
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec
from rushlight.plugin._device import Device
from rushlight.plugin._faults import download
from rushlight.plugin._gpu import GpuBackend

HostArray = np.ndarray[Any, np.dtype[Any]]


def from_host(cls: type[ArrayT], values: HostArray, device: Device) -> ArrayT:
    """A contiguous copy, on a device, of a NumPy array in native byte order."""
    array = allocate(cls, contiguous_spec(device, from_numpy_dtype(values.dtype), values.shape))
    if values.size:
        flat = values.ravel()
        device._backend.upload(array._storage.handle, 0, flat if flat.flags.aligned else flat.copy())
    return array


def to_host(array: Array) -> HostArray:
    """A copy in NumPy. Only the array's own elements travel."""
    if not array._spec.numel:
        return np.empty(array._spec.shape, array._spec.dtype.numpy)
    array = _packed(array)
    spec = array._spec
    return _strided(download(spec.device, array._storage.handle, array._offset, spec.numel), spec, 0)


def host_view(array: Array) -> HostArray | None:
    """A NumPy array over the same memory, if that is on the host."""
    storage = array._storage
    flat = array._spec.device._backend.host_view(storage.handle)
    if flat is None:
        return None
    storage.shared = True
    view = _strided(flat, array._spec, array._offset if array._spec.numel else 0)
    view.flags.writeable &= storage.writable
    return view


def read_element(array: Array) -> Any:
    """The first element, as a Python number."""
    return download(array._spec.device, array._storage.handle, array._offset, 1).item()


def to_device(cls: type[ArrayT], array: Array, device: Device, *, non_blocking: bool = False) -> ArrayT:
    """A copy on another device, whose dimensions keep their order in memory."""
    original, array = array._storage, _packed(array)
    spec, source = array._spec, array._storage.handle
    result = allocate(cls, intern_spec(device, spec.dtype, spec.shape, spec.strides))
    origin, backend, handle = spec.device._backend, device._backend, result._storage.handle
    if not spec.numel:
        return result
    check_export(original, result._storage)
    if type(origin) is type(backend):
        settle(spec.device)
        if backend.copy_from_peer(handle, 0, origin, source, array._offset, spec.numel):
            return result
    flat = origin.host_view(source)
    start, count = array._offset, spec.numel
    values = download(spec.device, source, start, count) if flat is None else flat[start:][:count]
    upload = backend.start_upload if non_blocking and isinstance(backend, GpuBackend) else backend.upload
    upload(handle, 0, values)
    return result


def _packed(array: Array) -> Array:
    return array if layout.is_dense(array._spec.shape, array._spec.strides) else run(Array, "copy", array)


def _strided(flat: HostArray, spec: Spec, offset: int) -> HostArray:
    size = flat.itemsize
    return np.ndarray(
        spec.shape, flat.dtype, flat.view(np.uint8), offset * size, [step * size for step in spec.strides]
    )
