"""NumPy's ways to split a tensor, and splits whose parts are independent of each other."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight._define import op, recording
from rushlight._define.arguments import Ints, as_count, as_int, as_ints
from rushlight._dispatch.array import wrap
from rushlight._ops.creation.allocation import index_dtype
from rushlight._ops.shapes.slices import PARTITION, chunk, dim_of, sliced, split, split_with_sizes
from rushlight._tensor import Tensor


@op
def tensor_split(
    input: Tensor,
    tensor_indices_or_sections: Ints | Tensor | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Consecutive views along a dimension: a number of them, of nearly equal lengths, or those between some indices."""
    dim, cuts = dim_of("tensor_split", input, dim), _cuts("tensor_split", tensor_indices_or_sections, sections, indices)
    size = input._spec.shape[dim]
    if isinstance(cuts, tuple):
        bounds = [0, *cuts, size]
    elif cuts > 0:
        bounds = [part * (size // cuts) + min(part, size % cuts) for part in range(as_count(cuts) + 1)]
    else:
        raise RuntimeError(f"number of sections must be larger than 0, got {cuts}")
    parts = [range(size)[start:stop] for start, stop in itertools.pairwise(bounds)]
    return tuple([sliced(input, dim, part.start, len(part)) for part in parts])


def _cuts(name: str, *alternatives: Any) -> int | tuple[int, ...]:
    """The number of sections or the indices, from whichever argument was given."""
    given = [each for each in alternatives if each is not None]
    if len(given) != 1:
        raise TypeError(f"{name}() takes either a number of sections or indices")
    if isinstance(cuts := given[0], Tensor):
        if cuts._spec.dtype is not index_dtype(cuts._spec.device) or cuts.dim() > 1:
            raise RuntimeError(
                f"{name} expected tensor_indices_or_sections to be a zero-dimensional or one-dimensional tensor, and "
                f"to have dtype of long, but got {cuts._spec.dtype} of shape {list(cuts._spec.shape)}"
            )
        cuts = cuts.tolist()
    return as_ints(cuts) if isinstance(cuts, (tuple, list)) else as_int(cuts)


def _offer_split(name: str, dim: int, rank: int, along: str) -> None:
    def split_evenly(
        input: Tensor, *cuts: Ints, sections: int | None = None, indices: Sequence[int] | None = None
    ) -> tuple[Tensor, ...]:
        where = _cuts(name, cuts[0] if len(cuts) == 1 else cuts or None, sections, indices)
        if input.dim() < rank:
            raise RuntimeError(
                f"torch.{name} requires a tensor with at least {rank} dimension, but got a tensor with {input.dim()} "
                "dimensions!"
            )
        size = input._spec.shape[chosen := min(dim, input.dim() - 1)]
        if isinstance(where, int) and (not where or size % where):
            raise RuntimeError(
                f"torch.{name} attempted to split along dimension {chosen}, but the size of the dimension {size} is "
                f"not divisible by the split_size {where}!"
            )
        return tensor_split(input, where, chosen)

    split_evenly.__doc__ = f"`tensor_split` along {along}. Sections must be of equal lengths."
    op(name=name)(split_evenly)


_offer_split("vsplit", 0, 2, "the first dimension of at least a matrix")
_offer_split("hsplit", 1, 1, "the second dimension, or the only one")
_offer_split("dsplit", 2, 3, "the third dimension")


def _independent(name: str, input: Tensor, views: Sequence[Tensor], dim: int) -> tuple[Tensor, ...]:
    """The same memory, but not as views: autograd takes a write to one part for no change to the others."""
    parts = tuple([wrap(Tensor, view._storage.twin(), view._spec, view._offset) for view in views])
    if not (parts and recording(input)):
        return parts
    return PARTITION.record(parts, input, [part._spec for part in parts], dim, name=name)


@op
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, into parts that may be changed in place. Gradients are right only if the input is then not used."""
    return _independent("UnsafeSplitBackward0", input, split(input, as_int(split_size), dim), dim)


@op
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, on the terms of `unsafe_split`."""
    return _independent("UnsafeSplitWithSizesBackward0", input, split_with_sizes(input, split_sizes, dim), dim)


@op
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, on the terms of `unsafe_split`."""
    return _independent("UnsafeSplitBackward0", input, chunk(input, chunks, dim), dim)
