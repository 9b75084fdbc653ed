"""Borders: constant, mirrored, repeated or wrapped around."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rushlight._arguments import as_ints
from rushlight._define import named, public
from rushlight._ops.reordering import constant_pad_nd
from rushlight._tensor import Tensor
from rushlight.nn.functional._selecting import index_table, selected, tabulated
from rushlight.nn.functional._sliding import kept_format, require_spatial
from rushlight.plugin._device import Device

__all__ = ["pad"]

_NODES = {"reflect": "ReflectionPad{}DBackward0", "replicate": "ReplicationPad{}DBackward0", "circular": "CopySlices"}


@tabulated
def _sources(mode: str, size: int, before: int, after: int, device: Device) -> Tensor:
    """Where each element of a padded axis comes from. A negative width crops."""
    first, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
    found = f"padding ({before}, {after}) for a dimension of size {size}"
    if mode == "reflect" and max(before, after) >= size:
        raise RuntimeError(f"Padding size should be less than the corresponding input dimension, but got {found}")
    if mode == "circular" and max(before, after, 0) > kept:
        raise RuntimeError(f"Padding value causes wrapping around more than once: {found}")
    if size + before + after < (0 if mode == "circular" else 1):
        raise RuntimeError(f"pad: the input is too small, and nothing is left of it after {found}")
    places = np.arange(-before, size + after)
    if mode == "reflect":
        return index_table(size - 1 - abs(size - 1 - abs(places)), device)
    return index_table(places.clip(0, size - 1) if mode == "replicate" else (places - first) % kept + first, device)


@public()
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """A copy with a border: "constant", "reflect", "replicate" or "circular".

    `pad` has its widths before and after each axis, the last axis first. A negative width crops.
    """
    if mode == "constant":
        return constant_pad_nd(input, pad, 0 if value is None else value)
    widths, spec = as_ints(pad), input._spec
    rank, odd = divmod(len(widths), 2)
    if odd or rank > input.ndim:
        raise RuntimeError(
            "Padding length must be divisible by 2, and at most twice the number of dimensions, but got "
            f"{list(widths)} for the shape {list(spec.shape)}"
        )
    if mode not in _NODES:
        raise NotImplementedError(f"Unrecognised padding mode {mode!r}; there are constant, {', '.join(_NODES)}")
    if value:
        raise RuntimeError(f'Padding mode "{mode}" doesn\'t take in value argument, but got {value}')
    if not 1 <= rank <= 3 or input.ndim - rank not in (1, 2):
        raise NotImplementedError(
            f"Padding size {len(widths)} is not supported for {input.ndim}D input tensor: {mode} padding is for the 1 "
            "to 3 dimensions that follow the channels"
        )
    require_spatial("pad", spec.shape, rank)
    for axis in range(rank):
        dim, (before, after) = input.ndim - 1 - axis, widths[2 * axis : 2 * axis + 2]
        if before or after or not axis:
            input = selected(input, dim, _sources(mode, spec.shape[dim], before, after, spec.device))
    return named(_NODES[mode].format(rank), input.contiguous(memory_format=kept_format(spec, rank)))
