"""Normal vectors whose covariance is diagonal but for a few directions."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._covariance import log_det, whitened
from rushlight.distributions.multivariate_normal import NormalVectors, _batch_mahalanobis, _batch_mv
from rushlight.distributions.utils import _standard_normal, lazy_property
from rushlight.linalg import cholesky

__all__ = ["LowRankMultivariateNormal"]


def _plus_identity(matrices: Tensor) -> Tensor:
    return matrices + torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


class LowRankMultivariateNormal(NormalVectors):
    """The covariance is `W Wᵀ + D`, for the factor `W` and the diagonal `D`.

    By Woodbury's identity only the capacitance `I + Wᵀ D⁻¹ W` is factorised, which is as small as the rank.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    _per_batch = ("loc", "cov_factor", "cov_diag")
    _for_all = ("_unbroadcasted_cov_factor", "_unbroadcasted_cov_diag", "_capacitance_tril")

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = loc.shape, cov_factor.shape[:-1], cov_diag.shape
        if not loc.ndim or any(shape[-1:] != loc.shape[-1:] for shape in shapes):
            raise ValueError(
                "loc, cov_factor and cov_diag must have the shapes (..., n), (..., n, rank) and (..., n), "
                f"but have {tuple(loc.shape)}, {tuple(cov_factor.shape)} and {tuple(cov_diag.shape)}"
            )
        try:
            shape = torch.broadcast_shapes(*shapes)
        except RuntimeError as error:
            raise ValueError(f"Incompatible batch shapes of loc, cov_factor and cov_diag: {error}") from None
        self.loc, self.cov_factor, self.cov_diag = (
            loc.expand(shape),
            cov_factor.expand(*shape, -1),
            cov_diag.expand(shape),
        )
        super().__init__(shape[:-1], shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        self._capacitance_tril = cholesky(_plus_identity(self._weighted() @ cov_factor))

    def _weighted(self) -> Tensor:
        """`Wᵀ D⁻¹`."""
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    def _correction(self) -> Tensor:
        """The matrix `C` for which the precision is `D⁻¹ - Cᵀ C`."""
        return whitened(self._capacitance_tril, self._weighted())

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        factor = self._unbroadcasted_cov_factor
        return (factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        correction, diagonal = self._correction(), self._unbroadcasted_cov_diag.reciprocal()
        return (diagonal.diag_embed() - correction.mT @ correction).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        roots = self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)  # without them no eigenvalue is below 1
        factor = self._unbroadcasted_cov_factor / roots
        return (roots * cholesky(_plus_identity(factor @ factor.mT))).expand(*self._batch_shape, -1, -1)

    @property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_cov_factor.square().sum(-1) + self._unbroadcasted_cov_diag).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        shared = _standard_normal((*shape[:-1], factor.shape[-1]), self.loc.dtype, self.loc.device)
        own = _standard_normal(shape, self.loc.dtype, self.loc.device)
        return self.loc + _batch_mv(factor, shared) + self._unbroadcasted_cov_diag.sqrt() * own

    def _squared_length(self, vectors: Tensor) -> Tensor:
        explained = _batch_mahalanobis(self._capacitance_tril, _batch_mv(self._weighted(), vectors))
        return (vectors.square() / self._unbroadcasted_cov_diag).sum(-1) - explained

    def _log_scale(self) -> Tensor:
        return log_det(self._capacitance_tril) + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def _precisions(self) -> Tensor:
        return self._unbroadcasted_cov_diag.reciprocal() - self._correction().square().sum(-2)

    def _covariance_parts(self) -> tuple[Tensor, Tensor | None]:
        return self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag
