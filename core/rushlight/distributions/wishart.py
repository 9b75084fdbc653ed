"""The distribution of the scatter matrix of normal vectors."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._dispatch.transfer import extremes, holds_everywhere, require_all
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._covariance import MATRICES, Covariance, factor_of, log_det, the_matrix_given
from rushlight.distributions.chi2 import Chi2
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import _standard_normal, vec_to_tril_matrix

__all__ = ["Wishart"]


class Wishart(Covariance, ExponentialFamily):
    """By the degrees of freedom and one of: the vectors' covariance, its inverse, or its lower Cholesky factor."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0
    _per_batch = ("df", *MATRICES)

    def __init__(
        self,
        df: Operand,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = the_matrix_given(covariance_matrix, precision_matrix, scale_tril)
        df, size = torch.as_tensor(df, matrix.dtype, matrix.device), matrix.shape[-1]
        require_all(
            ~(df <= size - 1),
            lambda: f"Value of df={extremes(df)[0]} expected to be greater than ndim - 1 = {size - 1}.",
            ValueError,
        )
        batch = torch.broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._unbroadcasted_scale_tril = factor_of(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {**MATRICES, "df": constraints.greater_than(self._event_shape[0] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._event_shape[0] - 1
        return excess.where(excess > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (self.covariance_matrix.square() + products)

    def _row_dfs(self) -> Tensor:
        return self.df.unsqueeze(-1) - torch.arange(self._event_shape[0], device=self.df.device)

    def _drawn(self, sample_shape: Sequence[int]) -> Tensor:
        """By Bartlett's decomposition."""
        diagonal = Chi2(self._row_dfs(), False).rsample(sample_shape).sqrt()
        shape = *diagonal.shape[:-1], math.comb(self._event_shape[0], 2)
        below = vec_to_tril_matrix(_standard_normal(shape, diagonal.dtype, diagonal.device), -1)
        factor = self._unbroadcasted_scale_tril @ (below + diagonal.diag_embed())
        return factor @ factor.mT

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """A sample that rounding leaves singular is drawn again, by default up to 10 times."""
        samples = self._drawn(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if holds_everywhere(valid := self.support.check(samples)):
                return samples
            samples = samples.where(valid[..., None, None], self._drawn(sample_shape))
        if not holds_everywhere(self.support.check(samples)):
            warnings.warn("Singular sample detected: raise df, or use float64.", stacklevel=2)
        return samples

    def _log_constant(self, df: Tensor, log_scale: Tensor) -> Tensor:
        size = self._event_shape[0]
        return df * (log_scale + size * math.log(2) / 2) + (df / 2).mvlgamma(size)

    def log_prob(self, value: Tensor) -> Tensor:
        factor, size = self._unbroadcasted_scale_tril, self._event_shape[0]
        trace = (torch.cholesky_inverse(factor) * self._checked(value)).sum((-2, -1))
        volume: Tensor = (self.df - size - 1) * value.logdet()
        return (volume - trace) / 2 - self._log_constant(self.df, log_det(factor))

    def entropy(self) -> Tensor:
        size, log_scale = self._event_shape[0], log_det(self._unbroadcasted_scale_tril)
        mean_log_det = (self._row_dfs() / 2).digamma().sum(-1) + size * math.log(2) + 2 * log_scale
        return self._log_constant(self.df, log_scale) + (self.df * size - (self.df - size - 1) * mean_log_det) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._event_shape[0] - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return self._log_constant(2 * y + self._event_shape[0] + 1, -torch.linalg.slogdet(-2 * x)[1] / 2)
