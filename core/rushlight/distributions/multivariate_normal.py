"""The normal distribution of vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._covariance import (
    MATRICES,
    Covariance,
    applied,
    factor_of,
    log_det,
    the_matrix_given,
    whitened,
)
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.normal import _LOG_SQRT_TAU
from rushlight.distributions.utils import _standard_normal

__all__ = ["MultivariateNormal"]


def _batch_mv(bmat: Tensor, bvec: Tensor) -> Tensor:
    """Matrices times vectors."""
    return applied(torch.matmul, bmat, bvec)


def _batch_mahalanobis(bL: Tensor, bx: Tensor) -> Tensor:
    """The squared lengths of vectors, in the standard deviations of covariances that have some Cholesky factors."""
    return applied(whitened, bL, bx).square().sum(-1)


class NormalVectors(Distribution):
    """A subclass says how to measure by its covariance."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor
    _squared_length: Callable[[Tensor], Tensor]  # of vectors, in standard deviations
    _log_scale: Callable[[], Tensor]  # half the log-determinant of the covariance
    _precisions: Callable[[], Tensor]  # the diagonal of its inverse
    _covariance_parts: Callable[[], tuple[Tensor, Tensor | None]]  # W and any diagonal D, for which it is W Wᵀ + D

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    def log_prob(self, value: Tensor) -> Tensor:
        squares = self._squared_length(self._checked(value) - self.loc)
        return -0.5 * squares - self._log_scale() - self._event_shape[0] * _LOG_SQRT_TAU

    def entropy(self) -> Tensor:
        return (self._log_scale() + self._event_shape[0] * (0.5 + _LOG_SQRT_TAU)).expand(self._batch_shape)


class MultivariateNormal(Covariance, NormalVectors):
    """Normal vectors by their mean and one of: the covariance, its inverse, or its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **MATRICES}
    _per_batch = ("loc", *MATRICES)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = the_matrix_given(covariance_matrix, precision_matrix, scale_tril)
        if not loc.ndim:
            raise ValueError("loc must be at least one-dimensional.")
        batch = torch.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._batch_shape + self._event_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(self._extended_shape(sample_shape), self.loc.dtype, self.loc.device)
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def _squared_length(self, vectors: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, vectors)

    def _log_scale(self) -> Tensor:
        return log_det(self._unbroadcasted_scale_tril)

    def _precisions(self) -> Tensor:
        return torch.cholesky_inverse(self._unbroadcasted_scale_tril).diagonal(0, -2, -1)

    def _covariance_parts(self) -> tuple[Tensor, Tensor | None]:
        return self._unbroadcasted_scale_tril, None
