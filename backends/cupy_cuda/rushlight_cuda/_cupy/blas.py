"""cuBLAS."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from cupy.cuda import cublas, runtime

from rushlight.plugin import DType, complex64, complex128, compute_dtype, float32, float64, preferences
from rushlight_cuda._capture import recording
from rushlight_cuda._cupy.captured_blas import CapturedBlas
from rushlight_cuda._cupy.handles import Handles, new_handle

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._products import Gemm

LETTERS = {float32: "s", float64: "d", complex64: "c", complex128: "z"}
"""What the names of the routines for each dtype start with."""

_DATA_TYPES = {
    "float16": runtime.CUDA_R_16F,
    "bfloat16": runtime.CUDA_R_16BF,
    "float32": runtime.CUDA_R_32F,
    "float64": runtime.CUDA_R_64F,
    "complex64": runtime.CUDA_C_32F,
    "complex128": runtime.CUDA_C_64F,
}
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16  # a cublasMath_t that CuPy has no name for


def _create() -> int:
    handle = cublas.create()
    cublas.setMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)
    return int(handle)


def major_version() -> int:
    """That of the library, which is that of its CUDA."""
    return int(cublas.getVersion(0)) // 10000


class Blas:
    """One device's routines, on the current stream."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._handles = driver, Handles(driver, _create, cublas.destroy)
        self._captured: CapturedBlas | None = None

    def prepare_for_capture(self) -> None:
        """Make the handle that graphs are recorded with, which cannot be done once a capture has begun."""
        self._captured = self._captured or CapturedBlas(self._driver, new_handle(self._driver, _create))

    def gemm(self, plan: Gemm, *, accumulate: bool) -> Callable[[int, int, int], None]:
        """A function of the addresses of a, b and c, which sets c to the product, or adds that to it."""
        kind, result = _DATA_TYPES[plan.dtype.name], _DATA_TYPES[plan.result.name]
        exact = cublas.CUBLAS_COMPUTE_64F if plan.dtype in (float64, complex128) else cublas.CUBLAS_COMPUTE_32F
        fast = cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if plan.dtype in (float32, complex64) else exact
        left, right = (cublas.CUBLAS_OP_T if each.transposed else cublas.CUBLAS_OP_N for each in (plan.a, plan.b))
        factors = np.array([1, accumulate], compute_dtype(plan.dtype).numpy)
        alpha = factors.ctypes.data

        def multiply(a: int, b: int, c: int) -> None:
            arguments = (
                *(left, right, plan.m, plan.n, plan.k, alpha),
                *(a, kind, plan.a.leading, plan.a.stride),
                *(b, kind, plan.b.leading, plan.b.stride),
                alpha + factors.itemsize,  # beta. Naming the array also keeps it alive.
                *(c, result, plan.c.leading, plan.c.stride),
                *(plan.batch, fast if preferences.tf32 else exact, cublas.CUBLAS_GEMM_DEFAULT),
            )
            if self._captured and recording.capture:
                self._captured.gemm(recording.capture, *arguments)
            else:
                with self._handles as handle:
                    cublas.gemmStridedBatchedEx(handle, *arguments)

        return multiply

    def trsm(self, dtype: DType, n: int, k: int, a: int, b: int, *, upper: bool, unit: bool) -> None:
        """Overwrite an n x k matrix b with the solution for a triangle of a. Both are column-major, without gaps."""
        fill = cublas.CUBLAS_FILL_MODE_UPPER if upper else cublas.CUBLAS_FILL_MODE_LOWER
        diagonal = cublas.CUBLAS_DIAG_UNIT if unit else cublas.CUBLAS_DIAG_NON_UNIT
        one, routine = np.ones(1, dtype.numpy), getattr(cublas, f"{LETTERS[dtype]}trsm")
        with self._handles as handle:
            mode = cublas.CUBLAS_SIDE_LEFT, fill, cublas.CUBLAS_OP_N, diagonal
            routine(handle, *mode, n, k, one.ctypes.data, a, n, b, n)
