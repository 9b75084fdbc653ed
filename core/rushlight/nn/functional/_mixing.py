"""Making each element along a resized axis a weighted sum of old ones, by tables that the host works out once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rushlight._base import layout
from rushlight._base.dtypes import DType, compute_dtype, float32, int32
from rushlight._base.memo import memoize
from rushlight._define import differentiable
from rushlight._dispatch.planning import plan_launch
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.transfer import from_host
from rushlight._ops.indexing.lookup import along, write_at
from rushlight._tensor import Tensor
from rushlight.nn.functional._selecting import SHORT_TABLE, index_table, meta_table, selected, tabulated
from rushlight.plugin._call import Spec, intern_spec
from rushlight.plugin._device import META, Device

_FEW_ROWS = 16

Taps = tuple[NDArray[Any], NDArray[Any]]
"""The places and the weights [taps, new elements]. A place of -1 fills up a list that is shorter than the longest."""


class Mixture(NamedTuple):
    """A linear map along one dimension."""

    dim: int
    size: int
    length: int
    """The new size."""
    formula: Callable[..., Taps]
    """It takes the arguments, and then the NumPy type to work in."""
    arguments: tuple[Hashable, ...]

    def transposed(self) -> Mixture:
        """The map that takes a gradient back."""
        return Mixture(self.dim, self.length, self.size, _transposed, (self,))


def _transposed(mixture: Mixture, real: Any) -> Taps:
    places, weights = (each.T for each in mixture.formula(*mixture.arguments, real))
    sources, _ = used = np.nonzero(places >= 0)
    order = np.argsort(places[used], stable=True)
    targets = places[used][order].astype(np.intp)
    taps = np.arange(len(targets)) - np.searchsorted(targets, targets)
    shape = taps.max(initial=0) + 1, mixture.size
    tables = np.full(shape, -1), np.zeros(shape, real)
    tables[0][taps, targets], tables[1][taps, targets] = sources[order], weights[used][order]
    return tables


def _fixed_point(places: NDArray[Any], weights: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """The weights as the largest multiples that fit int16, as Pillow has them for bytes; and the power of 2."""
    for tap in range(len(places) - 1, 0, -1):  # the taps on one element are rounded as one
        moved = np.where(places[tap] == places[tap - 1], weights[tap], 0)
        weights[tap - 1 : tap + 1] += [moved, -moved]
    bits = next((bits for bits in range(22) if weights.max() * 2 ** (bits + 1) + 0.5 >= 2**15), 22)
    return np.trunc(weights * 2**bits + np.copysign(0.5, weights)), bits


@tabulated
def _tables(mixture: Mixture, dtype: DType, device: Device) -> tuple[Tensor, Tensor, int]:
    """The places and the weights as the kernels take them, and how many bits of an integer weight are a fraction."""
    if device is META:
        return meta_table(mixture.length, 1), meta_table(mixture.length, 1, dtype=dtype), 1
    places, weights = mixture.formula(*mixture.arguments, np.float64 if dtype is int32 else dtype.numpy.type)
    weights, bits = _fixed_point(places, weights) if dtype is int32 else (weights, 0)
    return index_table(places.T, device), from_host(Tensor, np.ascontiguousarray(weights.T, dtype.numpy), device), bits


@memoize
def _plan(input: Spec, dim: int, places: Spec, weights: Spec, bits: int) -> Plan:
    def moved(spec: Spec) -> Spec:
        return intern_spec(
            spec.device, spec.dtype, *(layout.moved_last(each, dim) for each in (spec.shape, spec.strides))
        )

    shape = (*input.shape[:dim], places.shape[0], *input.shape[dim + 1 :])
    strides = layout.strides_in_order(shape, layout.memory_order(input.shape, [input.strides]))
    result = intern_spec(input.device, weights.dtype, shape, strides)
    kernel, attributes = ("resample_bytes", (("bits", bits),)) if weights.dtype is int32 else ("resample", ())
    return plan_launch(kernel, (moved(result),), (moved(input), places, weights), attributes, fresh=True).viewed(result)


def _unmixed(grad: Tensor, mixture: Mixture) -> Tensor:
    """The gradient. For a few long rows, such as sounds, a transposed table would cost more than all of the rest."""
    if mixture.size <= SHORT_TABLE or grad._spec.numel > _FEW_ROWS * mixture.length:
        return _mixed(grad, mixture.transposed())
    places, weights, _ = _tables(mixture, grad._spec.dtype, grad._spec.device)
    shares = (grad.movedim(mixture.dim, -1).unsqueeze(-1) * weights).flatten(-2)
    sums = shares.new_zeros(*shares.shape[:-1], mixture.size + 1)  # a place of -1 is the spare last one
    address = along(shares.shape, shares.ndim - 1, whole_slices=True, wraps=True)
    write_at("IndexAddBackward0", sums, address, (places.flatten(),), shares, accumulate=True)
    return sums[..., :-1].movedim(-1, mixture.dim)


@differentiable("ResampleBackward0", kind="linear", input=_unmixed)
def _mixed(input: Tensor, mixture: Mixture) -> Tensor:
    spec = input._spec
    dtype = compute_dtype(spec.dtype) if spec.dtype.is_floating_point else int32
    places, weights, bits = _tables(mixture, dtype, spec.device)
    return _plan(spec, mixture.dim, places._spec, weights._spec, bits).run(Tensor, input, places, weights)


@differentiable("ResampleBackward0", kind="linear", input=lambda grad, mixture: _mixed(grad, mixture.transposed()))
def picked(input: Tensor, mixture: Mixture) -> Tensor:
    """The input under a map that has one tap of weight 1, and so only moves elements, of any dtype."""
    return selected(input, mixture.dim, _tables(mixture, float32, input._spec.device)[0].view(-1))


def mixed(input: Tensor, mixtures: Iterable[Mixture]) -> Tensor:
    """The input under several maps, in its order in memory, and in at least 32 bits. Integers are taken as bytes."""
    # Bytes are rounded after each axis, so their order is fixed. Otherwise the last axis, which is the slowest, is done
    # when there is least data.
    exact = not input._spec.dtype.is_floating_point
    for mixture in sorted(
        mixtures, key=lambda each: (1, -each.dim) if exact or each.length > each.size else (0, each.dim)
    ):
        input = _mixed(input, mixture)
    return input
