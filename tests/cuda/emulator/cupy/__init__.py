"""Stands in for CuPy and two GPUs, wherever the folder above is on PYTHONPATH. It has only what the backend calls.

g++ compiles the kernels for the host, SciPy does the libraries' work, and nothing on a stream runs until something
waits for it. So it finds wrong logic, misaligned vectors, undefined arithmetic, barriers that only some threads reach,
missing waits, memory that is reused too early, and calls on the wrong device. It knows nothing of the accuracy of
CUDA's mathematical functions, of threads that truly race, or of speed.
"""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from . import cuda

EMULATED = True

_CPU, _CUDA, _MANAGED, _INT, _BFLOAT = 1, 2, 13, 0, 4  # from dlpack.h


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


def _header(capsule):
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return _DLTensor.from_address(get(capsule, name) + {b"dltensor": 0, b"dltensor_versioned": 32}[name])


class ndarray:
    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        self.shape, self.dtype, self.data, self.strides = shape, np.dtype(dtype), memptr, strides

    def __dlpack_device__(self):
        if cuda.runtime.pointerGetAttributes(self.data.ptr).type == cuda.runtime.memoryTypeManaged:
            return _MANAGED, 0  # as dlpack.h asks; CuPy itself names the device
        return _CUDA, self.data.mem.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if stream != -1:
            event = cuda.Event()
            event.record()
            cuda.runtime.streamWaitEvent(stream or 0, event.ptr)
        is_bfloat16 = self.dtype == ml_dtypes.bfloat16  # which NumPy cannot export
        layout = {
            "shape": self.shape,
            "strides": self.strides,
            "typestr": "<i2" if is_bfloat16 else self.dtype.str,
            "version": 3,
        }
        exporter = SimpleNamespace(owner=self, __array_interface__={**layout, "data": (self.data.ptr, False)})
        capsule = np.asarray(exporter).__dlpack__(max_version=max_version)
        header = _header(capsule)
        header.device[:], header.code = self.__dlpack_device__(), _BFLOAT if is_bfloat16 else header.code
        return capsule


def from_dlpack(array, *, device=None, copy=None):
    kind, index = array.__dlpack_device__()
    if kind not in (_CUDA, _MANAGED):
        raise TypeError(f"Unsupported array type: {kind}")
    stream = cuda.get_current_stream(index).ptr or cuda.runtime.streamLegacy
    capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=copy)
    header = _header(capsule)
    is_bfloat16 = header.code == _BFLOAT
    header.device[:], header.code = (_CPU, 0), _INT if is_bfloat16 else header.code
    view = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    pointer = cuda.MemoryPointer(cuda.UnownedMemory(view.ctypes.data, view.nbytes, view, index), 0)
    return ndarray(view.shape, ml_dtypes.bfloat16 if is_bfloat16 else view.dtype, pointer, view.strides)


def ascontiguousarray(a, dtype=None):
    return a


def get_default_memory_pool():
    return cuda._device_pool


def get_default_pinned_memory_pool():
    return cuda._pinned_pool


from . import fft  # noqa: E402, F401
