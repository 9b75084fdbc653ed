"""A distribution of correlation matrices, of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight as torch
from rushlight import Tensor
from rushlight._tensor import Operand
from rushlight.distributions import constraints
from rushlight.distributions._dirichlet_draws import dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import broadcast_all
from rushlight.nn.functional import normalize, pad

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """The Cholesky factors of correlation matrices whose density is in proportion to `det ** (concentration - 1)`.

    The rows are independent. Before its diagonal, each has any direction, and a squared length that is a beta value.
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _per_batch, _for_all = ("concentration",), ("dim",)

    def __init__(self, dim: int, concentration: Operand = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"Expected dim to be an integer greater than or equal to 2. Found dim={dim}.")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _betas(self) -> tuple[Tensor, Tensor]:
        """The two parameters of that beta distribution, for each row but the first."""
        halves = torch.arange(1, self.dim, device=self.concentration.device).type_as(self.concentration) / 2
        return halves, self.concentration.unsqueeze(-1) + ((self.dim - 1) / 2 - halves)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, pairs = self._extended_shape(sample_shape), torch.stack(broadcast_all(*self._betas()), -1).detach()
        pairs = torch.cat([pairs[..., :1, :], pairs], -2)  # PyTorch's stream has a draw for the first row too
        before, diagonal = dirichlet(pairs.expand(*shape[:-1], -1))[..., 1:, :].sqrt().unbind(-1)
        directions = normalize(pairs.new_empty(shape).normal_().tril(-1), dim=-1)
        return pad(before, (1, 0)).unsqueeze(-1) * directions + pad(diagonal, (1, 0), value=1).diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self._betas()
        logs = self._checked(value).diagonal(0, -2, -1)[..., 1:].log()
        return (2 * (b - 1) * logs - a * math.log(math.pi) - b.lgamma() + (a + b).lgamma()).sum(-1)
