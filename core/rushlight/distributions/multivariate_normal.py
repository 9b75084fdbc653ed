"""The normal distribution of vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.normal import _LOG_SQRT_TAU
from rushlight.distributions.utils import lazy_property
from rushlight.linalg import cholesky, solve_triangular

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Distribution):
    """Normal vectors by their mean and one of: the covariance, its inverse, or its lower Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        matrices = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in matrices.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError("Exactly one of covariance_matrix or precision_matrix or scale_tril may be specified.")
        ((name, matrix),) = given
        if not loc.ndim or matrix.ndim < 2:
            raise ValueError(f"loc must be at least one-dimensional and {name} two: got {loc.shape} and {matrix.shape}")
        batch = torch.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Without the batch's dimensions where it does not vary, so that it is factorised and applied only once.
        if scale_tril is None:
            matrix = cholesky(matrix) if precision_matrix is None else _factor_of_inverse(matrix)
        self._unbroadcasted_scale_tril: Tensor = matrix

    def _expanded_member(self, member: Any, shape: Size) -> Any:
        return member if member is self._unbroadcasted_scale_tril else super()._expanded_member(member, shape)

    def _per_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._per_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._per_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._per_batch(torch.cholesky_inverse(self._unbroadcasted_scale_tril))

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + _applied(torch.matmul, self._unbroadcasted_scale_tril, noise)

    def _squared_distance(self, points: Tensor) -> Tensor:
        """From the mean, in standard deviations."""
        return _applied(_whitened, self._unbroadcasted_scale_tril, points - self.loc).square().sum(-1)

    def _log_scale(self) -> Tensor:
        """Half the log-determinant of the covariance."""
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            -0.5 * self._squared_distance(self._checked(value))
            - self._log_scale()
            - self._event_shape[0] * _LOG_SQRT_TAU
        )

    def entropy(self) -> Tensor:
        return (self._log_scale() + self._event_shape[0] * (0.5 + _LOG_SQRT_TAU)).expand(self._batch_shape)


def _whitened(factor: Tensor, columns: Tensor) -> Tensor:
    """Columns with a lower triangular factor undone."""
    return solve_triangular(factor, columns, upper=False)


def _factor_of_inverse(precision: Tensor) -> Tensor:
    """Factorising in reverse order gives precision = U Uᵀ with U upper, so the covariance has the factor U⁻ᵀ."""
    upper = cholesky(precision.flip(-2, -1)).flip(-2, -1)
    return _whitened(upper.mT, torch.eye(precision.shape[-1], dtype=precision.dtype, device=precision.device))


def _applied(operation: Callable[[Tensor, Tensor], Tensor], matrices: Tensor, vectors: Tensor) -> Tensor:
    """All the vectors that share a matrix become its columns, since broadcasting would copy it for each."""
    sizes = (*[1] * (vectors.ndim + 1 - matrices.ndim), *matrices.shape[:-2])
    shared = [dim for dim, size in enumerate(sizes) if size == 1]
    ends = list(range(-len(shared), 0))
    moved, kept = vectors.movedim(shared, ends), [size for size in sizes if size != 1]
    columns = moved.reshape(*kept, vectors.shape[-1], math.prod(vectors.shape[dim] for dim in shared))
    return operation(matrices.reshape(*kept, *matrices.shape[-2:]), columns).reshape(moved.shape).movedim(ends, shared)
