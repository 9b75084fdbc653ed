"""Each routine is LAPACK's, through SciPy."""

from functools import partial

import numpy as np
from scipy.linalg import get_lapack_funcs

from . import cublas
from ._machine import device_view, enqueue, matrix, releases, use_library

CUSOLVER_EIG_MODE_NOVECTOR, CUSOLVER_EIG_MODE_VECTOR = 0, 1

_WORKSPACE = 1000


def create():
    return cublas.create()


def destroy(handle):
    cublas.destroy(handle)


def _getVersion():
    return releases.cusolver - 1, 7, 5


def _run(handle, dtype, name, work, info, outputs, compute):
    """`compute` takes SciPy's routine, and gives a result for each output and then LAPACK's info."""
    use_library(handle)
    scratch = device_view(work, dtype, (_WORKSPACE,)) if work else np.empty(0)
    outputs = [*outputs, device_view(info, np.int32, ())]

    def run():
        scratch[:] = np.nan
        for output, result in zip(outputs, compute(get_lapack_funcs(name, dtype=dtype)), strict=True):
            output[...] = result

    enqueue(run)


def _getrf(dtype, handle, m, n, A, lda, work, devIpiv, devInfo):
    a, pivots = matrix(A, dtype, m, n, lda), device_view(devIpiv, np.int32, (min(m, n),))

    def compute(routine):
        lu, from_zero, info = routine(a)
        return lu, from_zero + 1, info

    _run(handle, dtype, "getrf", work, devInfo, [a, pivots], compute)


def _getrs(dtype, handle, trans, n, nrhs, A, lda, devIpiv, B, ldb, devInfo):
    a, b, pivots = matrix(A, dtype, n, n, lda), matrix(B, dtype, n, nrhs, ldb), device_view(devIpiv, np.int32, (n,))
    _run(handle, dtype, "getrs", 0, devInfo, [b], lambda routine: routine(a, pivots - 1, b, trans))


def _potrf(dtype, handle, uplo, n, A, lda, work, lwork, devInfo):
    a, lower = matrix(A, dtype, n, n, lda), uplo == cublas.CUBLAS_FILL_MODE_LOWER
    _run(handle, dtype, "potrf", work, devInfo, [a], lambda routine: routine(a, lower=lower, clean=False))


def _geqrf(dtype, handle, m, n, A, lda, tau, work, lwork, devInfo):
    a, scales = matrix(A, dtype, m, n, lda), device_view(tau, dtype, (min(m, n),))
    _run(handle, dtype, "geqrf", work, devInfo, [a, scales], lambda routine: (*routine(a)[:2], 0))


def _orgqr(dtype, handle, m, n, k, A, lda, tau, work, lwork, devInfo):
    assert m >= n >= k
    a, scales = matrix(A, dtype, m, n, lda), device_view(tau, dtype, (k,))
    _run(handle, dtype, "orgqr", work, devInfo, [a], lambda routine: routine(a, scales)[::2])


def _syevd(dtype, handle, jobz, uplo, n, A, lda, W, work, lwork, info):
    a, values = matrix(A, dtype, n, n, lda), device_view(W, np.finfo(dtype).dtype, (n,))

    def compute(routine):
        assert np.isfinite(a).all(), "the iteration might never end"
        return routine(a, compute_v=jobz, lower=uplo == cublas.CUBLAS_FILL_MODE_LOWER)

    _run(handle, dtype, "heevd" if a.dtype.kind == "c" else "syevd", work, info, [values, a], compute)


def _gesvd(dtype, handle, jobu, jobvt, m, n, A, lda, S, U, ldu, VT, ldvt, Work, lwork, rwork, devInfo):
    assert m >= n, "cuSOLVER has no wide SVD"
    assert jobu == jobvt
    assert ldu >= m
    assert ldvt >= n
    job, a, s = chr(jobu), matrix(A, dtype, m, n, lda), device_view(S, np.finfo(dtype).dtype, (n,))
    factors = [] if job == "N" else [matrix(U, dtype, m, {"A": m, "S": n}[job], ldu), matrix(VT, dtype, n, n, ldvt)]

    def compute(routine):
        assert np.isfinite(a).all(), "the iteration might never end"
        u, values, vh, info = routine(a, compute_uv=job != "N", full_matrices=job == "A")
        return np.nan, values, *(u, vh)[: len(factors)], info

    _run(handle, dtype, "gesvd", Work, devInfo, [a, s, *factors], compute)


_SIZES = {
    "getrf": lambda handle, m, n, A, lda: _WORKSPACE,
    "potrf": lambda handle, uplo, n, A, lda: _WORKSPACE,
    "geqrf": lambda handle, m, n, A, lda: _WORKSPACE,
    "orgqr": lambda handle, m, n, k, A, lda, tau: _WORKSPACE,
    "syevd": lambda handle, jobz, uplo, n, A, lda, W: _WORKSPACE,
    "gesvd": lambda handle, m, n: _WORKSPACE,
}
for _letter, _dtype in cublas._LETTERS.items():
    for _stem in "getrs", *_SIZES:
        _name = _letter + ({"orgqr": "ungqr", "syevd": "heevd"}.get(_stem, _stem) if _letter in "cz" else _stem)
        globals()[_name] = partial(globals()[f"_{_stem}"], _dtype)
        if _stem in _SIZES:
            globals()[f"{_name}_bufferSize"] = _SIZES[_stem]
