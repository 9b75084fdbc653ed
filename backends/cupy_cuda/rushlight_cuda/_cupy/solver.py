"""cuSOLVER."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cupy.cuda import cublas, cusolver

from rushlight.plugin import DType
from rushlight_cuda._cupy.blas import LETTERS
from rushlight_cuda._cupy.handles import Handles
from rushlight_cuda._cupy.releases import mismatch

if TYPE_CHECKING:
    from rushlight_cuda._cupy.driver import Driver
    from rushlight_cuda._memory import Memory, Storage

_COMPLEX_NAMES = {"orgqr": "ungqr", "syevd": "heevd"}


class Solver:
    """LAPACK's routines, each on one column-major matrix without gaps. All but sizes and flags are device addresses."""

    def __init__(self, driver: Driver, memory: Memory) -> None:
        if problem := mismatch("cuSOLVER", cusolver._getVersion()[0] + 1):  # its numbers are one behind CUDA's
            raise RuntimeError(problem)
        self._handles, self._memory = Handles(driver, cusolver.create, cusolver.destroy), memory

    def _call(self, dtype: DType, name: str, *arguments: int, suffix: str = "") -> Any:
        stem = _COMPLEX_NAMES.get(name, name) if dtype.is_complex else name
        with self._handles as handle:
            return getattr(cusolver, LETTERS[dtype] + stem + suffix)(handle, *arguments)

    def _workspace(self, dtype: DType, name: str, *arguments: int) -> tuple[Storage, int]:
        count = self._call(dtype, name, *arguments, suffix="_bufferSize")
        return self._memory.allocate(dtype, max(1, count)), count

    def getrf(self, dtype: DType, m: int, n: int, a: int, pivots: int, info: int) -> None:
        work, _ = self._workspace(dtype, "getrf", m, n, a, m)
        self._call(dtype, "getrf", m, n, a, m, work.address, pivots, info)

    def getrs(self, dtype: DType, n: int, k: int, a: int, pivots: int, b: int, info: int) -> None:
        self._call(dtype, "getrs", cublas.CUBLAS_OP_N, n, k, a, n, pivots, b, n, info)

    def potrf(self, dtype: DType, n: int, a: int, info: int) -> None:
        problem = cublas.CUBLAS_FILL_MODE_LOWER, n, a, n
        work, count = self._workspace(dtype, "potrf", *problem)
        self._call(dtype, "potrf", *problem, work.address, count, info)

    def geqrf(self, dtype: DType, m: int, n: int, a: int, tau: int, info: int) -> None:
        work, count = self._workspace(dtype, "geqrf", m, n, a, m)
        self._call(dtype, "geqrf", m, n, a, m, tau, work.address, count, info)

    def orgqr(self, dtype: DType, m: int, n: int, k: int, a: int, tau: int, info: int) -> None:
        work, count = self._workspace(dtype, "orgqr", m, n, k, a, m, tau)
        self._call(dtype, "orgqr", m, n, k, a, m, tau, work.address, count, info)

    def syevd(self, dtype: DType, n: int, a: int, values: int, info: int, *, upper: bool, vectors: bool) -> None:
        job = cusolver.CUSOLVER_EIG_MODE_VECTOR if vectors else cusolver.CUSOLVER_EIG_MODE_NOVECTOR
        problem = job, cublas.CUBLAS_FILL_MODE_UPPER if upper else cublas.CUBLAS_FILL_MODE_LOWER, n, a, n, values
        work, count = self._workspace(dtype, "syevd", *problem)
        self._call(dtype, "syevd", *problem, work.address, count, info)

    def gesvd(self, dtype: DType, job: str, m: int, n: int, a: int, s: int, u: int, vh: int, info: int) -> None:
        """m is at least n. `job` is A for all columns of u, S for n of them, and N for neither u nor vh."""
        work, count = self._workspace(dtype, "gesvd", m, n)
        self._call(dtype, "gesvd", ord(job), ord(job), m, n, a, m, s, u, m, vh, n, work.address, count, 0, info)
