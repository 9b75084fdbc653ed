"""Advanced indexing: what index tensors and masks, each for its own dimensions, select together."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence

from rushlight import _layout
from rushlight._define import mutating
from rushlight._dtypes import bool_, int32, int64, uint8
from rushlight._layout import Shape
from rushlight._memo import memoize
from rushlight._ops.lookup import Address, Group, index_for, read_at, refuse_overlap, write_at
from rushlight._ops.masking import fill_where, true_positions
from rushlight._ops.subscripts import too_many_indices
from rushlight._tensor import Operand, Tensor
from rushlight.plugin._device import CPU

Indices = Sequence[Tensor | None]
"""From the first dimension on: an index for one, a mask for as many as it has, or None to leave one whole."""

MASKS = (bool_, uint8)


def indexed(input: Tensor, indices: Indices) -> Tensor:
    """A copy of the selection."""
    groups, tensors = _checked(input, indices)
    address, positions = _locate(input, groups, tensors)
    return read_at("IndexBackward0", input, address, *positions)


def assign(target: Tensor, indices: Indices, value: Operand, *, accumulate: bool = False) -> Tensor:
    """Overwrite the selection with, or add to it, a tensor or a number that the target's dtype can hold."""
    spec = target._spec
    groups, tensors = _checked(target, indices)
    refuse_overlap(target, value, *tensors, repeats=True)
    if isinstance(value, Tensor) and value._spec.device is CPU and value._spec.numel == 1:
        value = value.to(spec.device)
    shape = value._spec.shape if isinstance(value, Tensor) else ()
    if len(tensors) == 1 and tensors[0]._spec.dtype is bool_ and not (accumulate or shape):
        mask = tensors[0].view(*tensors[0]._spec.shape, *[1] * (len(spec.shape) - groups[0][1]))
        return fill_where("IndexPutBackward0", target, mask, value)
    address, positions = _locate(target, groups, tensors)
    if not _layout.broadcasts_to(shape, address.shape):
        raise RuntimeError(
            f"shape mismatch: value tensor of shape {list(shape)} cannot be broadcast to indexing result of shape "
            f"{list(address.shape)}"
        )
    if isinstance(value, Tensor) and value._spec.dtype is not spec.dtype:
        raise RuntimeError(
            f"Index put requires the source and destination dtypes match, got {spec.dtype} for the destination and "
            f"{value._spec.dtype} for the source."
        )
    return write_at("IndexPutBackward0", target, address, positions, value, accumulate=accumulate)


@mutating()
def index_put_(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """`input[indices] = values`; or, with `accumulate`, `+=`, where an element that is named twice gets both."""
    if not isinstance(indices, (tuple, list)) or not all(isinstance(each, Tensor | None) for each in indices):
        raise TypeError(f"index_put(): argument 'indices' must be tuple of Tensors, not {type(indices).__name__}")
    if not isinstance(values, Tensor):
        raise TypeError(f"index_put(): argument 'values' must be Tensor, not {type(values).__name__}")
    if all(each is None for each in indices):
        raise RuntimeError("index_put(): at least one index must be provided")
    return assign(input, indices, values, accumulate=bool(accumulate))


def _checked(input: Tensor, indices: Indices) -> tuple[tuple[Group, ...], list[Tensor]]:
    """The dimensions of each index or mask, and those tensors on the input's device."""
    shape, device = input._spec.shape, input._spec.device
    groups, tensors, dim = [], [], 0
    for index in indices:
        if index is None:
            dim += 1
            continue
        spec, start = index._spec, dim
        if spec.device is not device and spec.device is not CPU:
            raise RuntimeError(
                f"indices should be either on cpu or on the same device as the indexed tensor ({device}), but one is "
                f"on {spec.device}"
            )
        if spec.dtype is int64 or spec.dtype is int32:
            dim += 1
            tensors.append(index_for(device, index))
        elif spec.dtype in MASKS:
            dim += len(spec.shape)
            if spec.shape != shape[start:dim] and dim <= len(shape):
                raise IndexError(
                    f"The shape of the mask {list(spec.shape)} does not match the shape of the indexed tensor "
                    f"{list(shape)} from index {start} on"
                )
            if spec.dtype is uint8:
                warnings.warn("indexing with dtype torch.uint8 is now deprecated; use torch.bool", stacklevel=4)
            tensors.append(index.to(device, bool_))
        else:
            raise IndexError(f"tensors used as indices must be long, int, byte or bool tensors, but got {spec.dtype}")
        groups.append((start, dim))
    if dim > len(shape):
        raise too_many_indices(len(shape))
    return tuple(groups), tensors


def _locate(input: Tensor, groups: tuple[Group, ...], tensors: list[Tensor]) -> tuple[Address, list[Tensor]]:
    """A mask becomes one index that counts the elements of its dimensions."""
    positions = [true_positions(each) if each._spec.dtype is bool_ else each for each in tensors]
    return _address(input._spec.shape, groups, *[each._spec.shape for each in positions]), positions


@memoize
def _address(shape: Shape, groups: tuple[Group, ...], *indices: Shape) -> Address:
    """The indices' common shape stands where their dimensions stood or, if others come between those, in front."""
    try:
        common = _layout.broadcast_shapes(indices)
    except RuntimeError:
        shapes = ", ".join(str(list(each)) for each in indices)
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {shapes}"
        ) from None
    whole = [dim for dim in range(len(shape)) if not any(start <= dim < stop for start, stop in groups)]
    adjacent = all(stop == start for (_, stop), (start, _) in itertools.pairwise(groups))
    before, after = (whole[: groups[0][0]], whole[groups[0][0] :]) if adjacent else ([], whole)
    selection = (*(shape[dim] for dim in before), *common, *(shape[dim] for dim in after))
    _layout.check_shape(selection)
    walks = (*before, *[None] * len(common), *after)
    return Address(selection, walks, groups, len(after), wraps=True, keeps_order=True)
