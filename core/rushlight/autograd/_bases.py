"""Jacobians by `vmap`: the unit vectors that go in, and the blocks of what comes out."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor


def basis(tensors: Sequence[Tensor], start: int = 0, count: int | None = None) -> list[Tensor]:
    """A batch of unit vectors, by default all, among the elements of some tensors: each tensor's part of it."""
    sizes = [each.numel() for each in tensors]
    count, parts = sum(sizes) if count is None else count, []
    for tensor, size, first in zip(tensors, sizes, itertools.accumulate(sizes, initial=0), strict=False):
        part = tensor.new_zeros(count, size)
        part.diagonal(start - first).fill_(1)
        parts.append(part.view(count, *tensor.shape))
    return parts


def blocks(chunks: Sequence[Tensor], dim: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    """What such batches gave, along the first or the last dimension: for each tensor its share, in its shape."""
    whole = chunks[0] if len(chunks) == 1 else cat(chunks, dim)
    shares = [whole] if len(tensors) == 1 else whole.split([each.numel() for each in tensors], dim)
    return [
        share.reshape(tensor.shape + share.shape[1:] if dim == 0 else share.shape[:-1] + tensor.shape)
        for share, tensor in zip(shares, tensors, strict=True)
    ]
