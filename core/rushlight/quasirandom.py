"""Points that fill the unit cube more evenly than random ones."""

from __future__ import annotations

from typing import Self

import rushlight as torch
from rushlight import Tensor
from rushlight._base.extras import extra

__all__ = ["SobolEngine"]


class SobolEngine:
    """The Sobol' sequence, with Joe and Kuo's direction numbers, which it takes from SciPy.

    `scramble` randomises it by a linear matrix scramble and a digital shift, from `seed` or else the global generator.
    """

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(
                f"Supported range of dimensionality for SobolEngine is [1, {self.MAXDIM}]: got {dimension}"
            )
        self.dimension, self.scramble, self.seed, self.num_generated = dimension, scramble, seed, 0
        self.sobolstate = _direction_numbers(dimension, self.MAXBIT)
        self.shift = torch.zeros_like(self.sobolstate[:, 0])
        if scramble:
            self._scramble(None if seed is None else torch.Generator().manual_seed(seed))

    def _scramble(self, generator: torch.Generator | None) -> None:
        """Each bit of a direction number gains a random choice of the more significant ones, modulo 2."""
        size, places = self.MAXBIT, torch.arange(self.MAXBIT, device="cpu")
        self.shift = (torch.randint(2, (self.dimension, size), generator=generator, device="cpu") << places).sum(-1)
        choices = torch.randint(2, (self.dimension, size, size), generator=generator, device="cpu").tril(-1).float()
        bits = self.sobolstate.unsqueeze(-1) >> places.flip(0) & 1
        mixed = (bits + (bits.float() @ choices.mT).long()) & 1
        self.sobolstate = (mixed << places.flip(0)).sum(-1)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: torch.dtype | None = None) -> Tensor:
        """The next `n` points, as rows."""
        start, end = self.num_generated, self.fast_forward(n).num_generated
        indices = torch.arange(start, end, device="cpu").unsqueeze(-1)
        gray, words = indices ^ indices >> 1, self.shift.expand(n, -1)
        for bit in range(max(end - 1, 0).bit_length()):
            words = words ^ (gray >> bit & 1) * self.sobolstate[:, bit]
        dtype = dtype or torch.get_default_dtype()
        points = (words.double() / 2**self.MAXBIT).to(dtype).clamp(max=1 - torch.finfo(dtype).eps / 2)
        return points if out is None else out.resize_as_(points).copy_(points)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: torch.dtype | None = None) -> Tensor:
        """The next `2 ** m` points. They must bring the total to a power of 2, at which the points are balanced."""
        if (total := self.num_generated + 2**m).bit_count() != 1:
            raise ValueError(f"The balance properties of Sobol' points require n to be a power of 2, but it is {total}")
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Start the same sequence again."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> Self:
        """Skip `n` points."""
        if not 0 <= n <= 2**self.MAXBIT - self.num_generated:
            raise ValueError(f"the sequence has 2**{self.MAXBIT} points: {n} can't follow {self.num_generated}")
        self.num_generated += n
        return self

    def __repr__(self) -> str:
        options = ", scramble=True" * self.scramble + f", seed={self.seed}" * (self.seed is not None)
        return f"{type(self).__name__}(dimension={self.dimension}{options})"


def _direction_numbers(dimension: int, bits: int) -> Tensor:
    qmc = extra("scipy.stats.qmc", "scipy")
    return torch.tensor(qmc.Sobol(dimension, scramble=False, bits=bits)._sv.astype("int64"), device="cpu")
