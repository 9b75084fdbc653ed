"""Matrices are column-major."""

import ctypes
import traceback
from functools import cache, partial

import ml_dtypes
import numpy as np

from . import _machine, driver, nvrtc

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER = 0, 1
CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT = 0, 1
CUBLAS_SIDE_LEFT, CUBLAS_GEMM_DEFAULT = 0, -1
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77

_LETTERS = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
_DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 4: np.complex64, 5: np.complex128, 14: ml_dtypes.bfloat16}
# For each compute type, the data types that the documentation allows, and the type of alpha and beta with each.
_SCALES = {
    CUBLAS_COMPUTE_32F: {0: np.float32, 2: np.float32, 14: np.float32, 4: np.complex64},
    CUBLAS_COMPUTE_32F_FAST_TF32: {0: np.float32, 4: np.complex64},
    CUBLAS_COMPUTE_64F: {1: np.float64, 5: np.complex128},
}
_WIDENING = (2, 0), (14, 0)  # half types may be multiplied into float32


def create():
    assert not any(each.capture for each in _machine.queues.values()), "a handle cannot be made during a capture"
    _shared_library()
    _machine.counts.handles += 1
    return _machine.new_handle()


def destroy(handle):
    _machine.check_handle(handle)
    _machine.counts.handles -= 1


def getVersion(handle):
    return 10000 * _machine.releases.cublas + 901


def setMathMode(handle, mode):
    _machine.check_handle(handle)


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc,
    strideC, batchCount, computeType, algo
):  # fmt: skip
    _machine.use_library(handle)
    factors = alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta
    _machine.enqueue(_product(transa, transb, m, n, k, *factors, C, Ctype, ldc, strideC, batchCount, computeType))


def _product(
    transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc, strideC,
    batchCount, computeType
):  # fmt: skip
    _machine.counts.last_compute_type = computeType
    assert Atype == Btype
    assert Ctype == Atype or (computeType == CUBLAS_COMPUTE_32F and (Atype, Ctype) in _WIDENING)
    assert 0 < min(m, n, k, batchCount) <= max(m, n, k, batchCount) < 2**31
    wide = _SCALES[computeType][Ctype]
    gain, kept = (_machine.view(each, wide, ())[()] for each in (alpha, beta))

    def matrices(address, kind, operation, rows, columns, leading, stride):
        shape = (rows, columns) if operation == CUBLAS_OP_N else (columns, rows)
        assert shape[0] <= leading < 2**31, "cuBLAS refuses this leading dimension"
        stored = _machine.device_view(address, _DTYPES[kind], (batchCount, *shape), (stride, 1, leading))
        return stored if operation == CUBLAS_OP_N else stored.mT

    a, b = matrices(A, Atype, transa, m, k, lda, strideA), matrices(B, Btype, transb, k, n, ldb, strideB)
    c = matrices(C, Ctype, CUBLAS_OP_N, m, n, ldc, strideC)
    assert gain == 1
    assert kept in (0, 1)

    def run():
        product = a.astype(wide) @ b.astype(wide)
        c[...] = product + c.astype(wide) if kept else product

    return run


_streams, _workspaces = {}, {}


def _set_stream(handle, stream):
    _streams[handle], _workspaces[handle] = stream or 0, None


def _set_workspace(handle, address, size):
    assert address % 256 == 0
    _workspaces[handle] = _machine.device_view(address, "u1", (size,))


def _gemm(pointer):
    handle, *arguments, _ = pointer[:23]
    _machine.check_handle(handle)
    queue, workspace = _machine.queue(_streams[handle]), _workspaces[handle]
    assert workspace is not None, "cuBLAS would put allocations into the graph"
    queue.add(lambda: workspace[:4096].fill(0xFF))
    queue.add(_product(*arguments))


def _as_c_function(function, *parameters):
    def status(*arguments):
        try:
            function(*arguments)
        except Exception:
            traceback.print_exc()
            return 7  # CUBLAS_STATUS_INVALID_VALUE
        return 0

    return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(status)


@cache
def _shared_library():
    """Load cublas.c, which the loader then finds by cuBLAS's name."""
    image, log = nvrtc._build((nvrtc.SOURCES / "cublas.c").read_text(), "-xc", "-Wl,-soname,libcublas.so.12")
    assert image, log
    library, address = driver._load(image), ctypes.c_void_p
    functions = {
        "set_stream": _as_c_function(_set_stream, address, address),
        "set_workspace": _as_c_function(_set_workspace, address, address, ctypes.c_size_t),
        "gemm": _as_c_function(_gemm, ctypes.POINTER(ctypes.c_longlong)),
    }
    for name, function in functions.items():
        address.in_dll(library, name).value = ctypes.cast(function, address).value
    return library, functions


def _trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb):
    from scipy.linalg import get_blas_funcs

    _machine.use_library(handle)
    a, b = _machine.matrix(Aarray, dtype, m, m, lda), _machine.matrix(Barray, dtype, m, n, ldb)
    gain, routine = _machine.view(alpha, dtype, ())[()], get_blas_funcs("trsm", dtype=dtype)
    lower = uplo == CUBLAS_FILL_MODE_LOWER
    _machine.enqueue(lambda: np.copyto(b, routine(gain, a, b, side=side, lower=lower, trans_a=trans, diag=diag)))


globals().update({f"{letter}trsm": partial(_trsm, dtype) for letter, dtype in _LETTERS.items()})
