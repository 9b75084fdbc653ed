"""Covariances by their Cholesky factors."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.distributions._covariance import factor_of

__all__ = ["_precision_to_scale_tril"]


def _precision_to_scale_tril(P: Tensor) -> Tensor:
    return factor_of("precision_matrix", P)
