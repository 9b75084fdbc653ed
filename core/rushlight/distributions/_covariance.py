"""Distributions that are given a covariance, its inverse or its Cholesky factor, and work out the others."""

from __future__ import annotations

import math
from collections.abc import Callable

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import lazy_property
from rushlight.linalg import cholesky, solve_triangular

MATRICES = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def the_matrix_given(*matrices: Tensor | None) -> tuple[str, Tensor]:
    """The name and value of the one of `MATRICES` that is not None."""
    given = [(name, matrix) for name, matrix in zip(MATRICES, matrices, strict=True) if matrix is not None]
    if len(given) != 1:
        raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
    ((name, matrix),) = given
    if matrix.ndim < 2:
        raise ValueError(f"{name} must be at least two-dimensional, but has the shape {tuple(matrix.shape)}")
    return name, matrix


def factor_of(name: str, matrix: Tensor) -> Tensor:
    """The lower Cholesky factor of the covariance, from one of `MATRICES`."""
    if name != "precision_matrix":
        return matrix if name == "scale_tril" else cholesky(matrix)
    # Factorising in reverse order gives precision = U Uᵀ with U upper, so the covariance has the factor U⁻ᵀ.
    upper = cholesky(matrix.flip(-2, -1)).flip(-2, -1)
    return whitened(upper.mT, torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device))


def whitened(factor: Tensor, columns: Tensor) -> Tensor:
    """Columns with a lower triangular factor undone."""
    return solve_triangular(factor, columns, upper=False)


def log_det(factor: Tensor) -> Tensor:
    """Of a triangular factor, which is half that of the matrix."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


def applied(operation: Callable[[Tensor, Tensor], Tensor], matrices: Tensor, vectors: Tensor) -> Tensor:
    """All the vectors that share a matrix become its columns, since broadcasting would copy it for each."""
    vectors = vectors.expand(*torch.broadcast_shapes(vectors.shape[:-1], matrices.shape[:-2]), -1)
    sizes = (*[1] * (vectors.ndim + 1 - matrices.ndim), *matrices.shape[:-2])
    shared = [dim for dim, size in enumerate(sizes) if size == 1]
    ends = list(range(-len(shared), 0))
    moved, kept = vectors.movedim(shared, ends), [size for size in sizes if size != 1]
    columns = moved.reshape(*kept, vectors.shape[-1], math.prod(vectors.shape[dim] for dim in shared))
    results = operation(matrices.reshape(*kept, *matrices.shape[-2:]), columns)
    return results.reshape(*results.shape[:-1], *moved.shape[len(kept) + 1 :]).movedim(ends, shared)


class Covariance(Distribution):
    """A subclass sets the matrix that it was given, and the factor."""

    _for_all = ("_unbroadcasted_scale_tril",)
    # Without the batch's dimensions where it does not vary, so that it is factorised and applied only once.
    _unbroadcasted_scale_tril: Tensor

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._over_batch(torch.cholesky_inverse(self._unbroadcasted_scale_tril))
