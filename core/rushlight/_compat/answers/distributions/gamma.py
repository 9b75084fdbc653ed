"""Gamma samples of rate 1."""

from __future__ import annotations

import rushlight as torch
from rushlight import Tensor

__all__ = ["_standard_gamma"]


def _standard_gamma(concentration: Tensor) -> Tensor:
    return torch.distributions.Gamma(concentration, 1, False).rsample()
