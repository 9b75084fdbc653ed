"""Factorisations and solvers, on NumPy's LAPACK, and on SciPy's for the routines that NumPy lacks."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight_numpy._arrays import Array, Functions

_BLOCK = 32
"""Up to this size, the cubic work that a general solver wastes on a triangle costs less than a further split."""


def _lapack(routine: str, like: Array) -> Any:
    try:
        from scipy.linalg import get_lapack_funcs
    except ImportError as error:
        raise ImportError(f"LAPACK's {routine} comes from SciPy: pip install scipy") from error
    return get_lapack_funcs(routine, dtype=like.dtype)


def _each(function: Callable[..., Any], signature: str) -> Any:
    """A function of single matrices, mapped over a batch."""
    return np.vectorize(function, signature=signature)


def _solve(a: Array, b: Array) -> tuple[Array, Any]:
    try:
        # Some BLAS scale a column by a NaN pivot as if by 0, which would leave part of the solution finite.
        return np.where(np.isnan(a).any((-2, -1), keepdims=True), np.nan, np.linalg.solve(a, b)), 0
    except np.linalg.LinAlgError:
        singular = np.asarray(np.linalg.slogdet(a).sign == 0)
    x, info = np.full(b.shape, np.nan, b.dtype), np.zeros(singular.shape, np.int64)
    x[~singular] = np.linalg.solve(a[~singular], b[~singular])
    info[singular] = _first_zero_pivot(a[singular])
    return x, info


def _first_zero_pivot(a: Array) -> Array:
    """NumPy says only that there is one, so the elimination is repeated. If that finds none, it is the last."""
    count, n, _ = a.shape
    info, matrices = np.full(count, n), np.arange(count)
    for step in range(1, n):
        chosen = np.abs(a[:, :, 0]).argmax(-1)
        row = a[matrices, chosen]
        a[matrices, chosen] = a[:, 0]
        info[(row[:, 0] == 0) & (info == n)] = step
        if (info < n).all():
            break
        a = a[:, 1:, 1:] - a[:, 1:, :1] / row[:, None, :1] * row[:, None, 1:]
    return info


def _back_substitute(a: Array, x: Array, unit: bool) -> None:
    """Overwrite x with the solution for the upper triangle of a, half by half."""
    n = a.shape[-1]
    if n == 1:
        x /= 1 if unit else a
        return
    if n <= _BLOCK:
        block = np.triu(a, 1) + np.eye(n) if unit else np.triu(a)
        if np.isfinite(block).all() and block.diagonal(0, -2, -1).all():
            x[...] = np.linalg.solve(block, x)  # which finds nothing to pivot or eliminate
            return
    half = n // 2
    _back_substitute(a[..., half:, half:], x[..., half:, :], unit)
    x[..., :half, :] -= a[..., :half, half:] @ x[..., half:, :]
    _back_substitute(a[..., :half, :half], x[..., :half, :], unit)


def _solve_triangular(a: Array, b: Array, *, upper: bool, unit: bool) -> Array:
    # Backwards, a lower triangle is an upper one. BLAS takes no negative strides.
    x = np.array(b if upper else b[..., ::-1, :], order="C")
    _back_substitute(a if upper else np.ascontiguousarray(a[..., ::-1, ::-1]), x, unit)
    return x if upper else x[..., ::-1, :]


def _cholesky_or_none(a: Array) -> Array | None:
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return None
    return None if np.isnan(factor.diagonal(0, -2, -1)).any() else factor


def _cholesky(a: Array) -> tuple[Any, Any]:
    if (factor := _cholesky_or_none(a)) is not None:
        return factor, 0
    if a.ndim > 2:
        return _each(_cholesky, "(n,n)->(n,n),()")(a)  # type: ignore[no-any-return]
    first = bisect.bisect_left(range(len(a)), True, 1, key=lambda size: _cholesky_or_none(a[:size, :size]) is None)
    return np.tril(np.full_like(a, np.nan)), first


def _swap_order(swaps: Array, *, m: int) -> Array:
    rows = swaps.reshape(-1, swaps.shape[-1])
    order, each = np.tile(np.arange(m), (len(rows), 1)), np.arange(len(rows))
    for position, other in enumerate(rows.T):
        order[each, position], order[each, other] = order[each, other], order[each, position]
    return order.reshape(*swaps.shape[:-1], m)


def _ldl(a: Array, *, hermitian: bool) -> Any:
    factorise = _lapack("hetrf" if hermitian and a.dtype.kind == "c" else "sytrf", a)
    return _each(lambda matrix: factorise(matrix, lower=True), "(n,n)->(n,n),(n),()")(np.tril(a))


def _ldl_solve(ld: Array, pivots: Array, b: Array, *, hermitian: bool) -> Any:
    solve = _lapack("hetrs" if hermitian and ld.dtype.kind == "c" else "sytrs", ld)
    return _each(lambda *operands: solve(*operands, lower=True)[0], "(n,n),(n),(n,k)->(n,k)")(ld, pivots, b)


def _geqrf(a: Array, *, k: int) -> tuple[Array, Array]:
    transposed, tau = np.linalg.qr(a, "raw")
    return transposed.mT, tau


def _where_finite(routine: Callable[..., Any], a: Array, **options: Any) -> Any:
    """NaN for each matrix that is not finite, on which an iteration might never end."""
    finite = np.isfinite(a).all((-2, -1))
    if finite.all():
        return routine(a, **options)

    def masked(array: Array, filler: float) -> Array:
        return np.where(np.expand_dims(finite, tuple(range(finite.ndim, array.ndim))), array, filler)

    results = routine(masked(a, 0), **options)
    return [masked(each, np.nan) for each in results] if isinstance(results, tuple) else masked(results, np.nan)


def _hermitian(routine: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *, upper: _where_finite(routine, np.triu(a) if upper else np.tril(a), UPLO="U" if upper else "L")


FUNCTIONS: Functions = {
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "det": np.linalg.det,
    "slogdet": np.linalg.slogdet,
    "cholesky": _cholesky,
    "lu": lambda a, *, k: _each(_lapack("getrf", a), "(m,n)->(m,n),(k),()")(a),
    "swap_order": _swap_order,
    "ldl": _ldl,
    "ldl_solve": _ldl_solve,
    "qr": lambda a, *, p: np.linalg.qr(a, "complete" if p > a.shape[-1] else "reduced"),
    "geqrf": _geqrf,
    "svd": lambda a, *, k, p, q: _where_finite(np.linalg.svd, a, full_matrices=p != q),
    "svdvals": lambda a, *, k: _where_finite(np.linalg.svdvals, a),
    "eigh": _hermitian(np.linalg.eigh),
    "eigvalsh": _hermitian(np.linalg.eigvalsh),
    "eig": lambda a: _where_finite(np.linalg.eig, a),
    "eigvals": lambda a: _where_finite(np.linalg.eigvals, a),
}
