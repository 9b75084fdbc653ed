"""Scaled dot-product attention: one launch and one node, which saves nothing but the inputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._autograd.graph import Gradients
from rushlight._base import layout
from rushlight._base.dtypes import bool_, float32
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import Derivative, public, recording
from rushlight._define.arguments import as_real, require_same_dtype
from rushlight._dispatch.planning import Attributes, Inputs, plan_launch, same_device
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.transfer import from_host
from rushlight._ops.reductions.sums import widened
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec
from rushlight.plugin._device import Device

__all__ = ["scaled_dot_product_attention"]


class _Geometry(NamedTuple):
    """What follows from the specs of a call."""

    scores: Shape
    """The shape of the attention weights."""
    groups: int
    """How many heads of the query share each head of the key and the value."""
    inputs: Inputs
    switches: Attributes
    forward: Plan | None
    """None where the kernel does not apply."""


def _respecified(spec: Spec, shape: Shape, strides: Shape) -> Spec:
    return intern_spec(spec.device, spec.dtype, shape, strides)


def _grouped(spec: Spec, groups: int, *, shared: bool = False) -> Spec:
    """With two dimensions for the heads, the second of which counts within a group. `shared` ones are the groups."""
    if groups == 1:
        return spec
    shape, strides = spec.shape, spec.strides
    heads = (shape[-3], 1) if shared else (shape[-3] // groups, groups)
    steps = (strides[-3] * heads[1], strides[-3])
    return _respecified(spec, shape[:-3] + heads + shape[-2:], strides[:-3] + steps + strides[-2:])


def _laid_out_like(model: Spec, shape: Shape) -> Spec:
    """A dense spec with contiguous rows, whose other dimensions keep the order in memory that a model's have."""
    if shape[:-1] != model.shape[:-1]:
        return contiguous_spec(model.device, model.dtype, shape)
    order = layout.memory_order(shape[:-1], [model.strides[:-1]])
    return _respecified(model, shape, layout.strides_in_order(shape, [*order, len(order)]))


def _check(query: Spec, key: Spec, value: Spec, grouped: bool) -> None:
    shapes = "query is {}, key is {} and value is {}".format(*(list(each.shape) for each in (query, key, value)))
    rank = min(len(each.shape) for each in (query, key, value))
    if rank < 2:
        raise RuntimeError(f"Expected query, key, and value to all be at least 2 dimensional, but {shapes}")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise RuntimeError(f"Expected the shapes [*, L, E], [*, S, E] and [*, S, Ev] for attention, but {shapes}")
    if grouped and rank < 3:
        raise IndexError(f"Dimension out of range: enable_gqa needs a dimension of heads, but {shapes}")
    if grouped and any(query.shape[-3] % (each.shape[-3] or math.inf) for each in (key, value)):
        raise RuntimeError(f"Number of heads in key and value must divide the number of heads in query, but {shapes}")
    if not query.dtype.is_floating_point:
        raise NotImplementedError(f'"scaled_dot_product_attention" not implemented for {query.dtype}')


@memoize
def _geometry(
    query: Spec, key: Spec, value: Spec, mask: Spec | None, causal: bool, drops: bool, grouped: bool
) -> _Geometry:
    _check(query, key, value, grouped)
    device = same_device(each.device for each in (query, key, value, mask) if each)
    outer = [each.shape[:-3] + query.shape[-3:-2] if grouped else each.shape[:-2] for each in (key, value)]
    scores = (*layout.broadcast_shapes((query.shape[:-2], outer[0])), query.shape[-2], key.shape[-2])
    shape = (*layout.broadcast_shapes((scores[:-2], outer[1])), query.shape[-2], value.shape[-1])
    if mask and not layout.broadcasts_to(mask.shape, scores):
        raise RuntimeError(
            f"attn_mask with shape {list(mask.shape)} doesn't match the broadcast shape {list(scores)} of the scores"
        )
    if not (query.numel and key.numel and value.numel) or (grouped and key.shape[-3] != value.shape[-3]):
        return _Geometry(scores, 1, (), (), None)
    groups, nowhere = query.shape[-3] // key.shape[-3] if grouped else 1, (0,) * len(scores)
    bias = layout.broadcast_strides(mask.shape, mask.strides, scores) if mask else nowhere
    keep = layout.contiguous_strides(scores) if drops else nowhere
    inputs = (
        _grouped(query, groups),
        _grouped(key, groups, shared=True),
        _grouped(value, groups, shared=True),
        _grouped(_respecified(query, scores, bias), groups),
        _grouped(intern_spec(device, bool_, scores, keep), groups),
        None,
        None,
    )
    # Where PyTorch fuses attention, its result follows the query, so that the heads join again without a copy.
    follows = len(shape) == 4 and not drops and value.shape[-1] == query.shape[-1] and query.strides[-1] == 1
    result = _laid_out_like(query, shape) if follows else contiguous_spec(device, query.dtype, shape)
    switches = (("causal", causal), ("biased", mask is not None), ("drops", drops))
    found = plan_launch("attention", (_grouped(result, groups),), inputs, switches, fresh=True)
    return _Geometry(scores, groups, inputs, switches, found.viewed(result))


@memoize
def _plan_backward(geometry: _Geometry, grad: Spec) -> Plan:
    grad = _grouped(grad, geometry.groups)
    results = tuple(_laid_out_like(each, grad.shape[:-2] + each.shape[-2:]) for each in geometry.inputs[:3] if each)
    return plan_launch("attention_backward", results, (grad, *geometry.inputs), geometry.switches, fresh=True)


@memoize
def _unread_mask(device: Device) -> Tensor:
    mask = from_host(Tensor, np.ones((), bool), device)
    mask._storage.writable = False
    return mask


def _arguments(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, keep: Tensor | None, scale: float, gain: float
) -> list[Any]:
    """Those of a launch, with anything at all for an input that is switched off."""
    if keep is None:
        keep = _unread_mask(query._spec.device)
    return [query, key, value, query if bias is None else bias, keep, scale, gain]


def _composed(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    keep: Tensor | None,
    scale: float,
    gain: float,
    causal: bool,
    grouped: bool,
) -> Tensor:
    """The same result from plain ops, which hold all of the weights, and have every derivative."""
    if grouped:
        key, value = (each.repeat_interleave(query.shape[-3] // (each.shape[-3] or 1), -3) for each in (key, value))
    scores = widened(query) * scale @ widened(key).mT
    if bias is not None:
        scores = scores + bias
    if causal:
        scores = scores.masked_fill(scores.new_ones(scores.shape[-2:], dtype=bool_).triu(1), -math.inf)
    blind = (scores == -math.inf).all(-1, True)
    weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    return ((weights if keep is None else weights * keep * gain) @ widened(value)).to(query.dtype)


def _backward(grad: Tensor, needed: Sequence[object], geometry: _Geometry, causal: bool, *operands: Any) -> Gradients:
    found = _plan_backward(geometry, grad._spec)
    grads = found.run_many(Tensor, grad, *_arguments(*operands))
    return grads if geometry.groups == 1 else (grads[0].flatten(-4, -3), grads[1].sum(-3), grads[2].sum(-3))


_ATTENTION = Derivative(
    "ScaledDotProductFlashAttentionForCpuBackward0",
    "geometry causal query key value *others",
    jointly=("query key value", _backward),
    composite=lambda geometry, causal, *operands: _composed(*operands, causal, geometry.groups > 1),  # type: ignore[call-arg]
)


def _as_bias(mask: Tensor, query: Tensor) -> Tensor:
    """What a mask adds to the scores."""
    spec, dtype = mask._spec, query._spec.dtype
    if spec.dtype is bool_:
        core = layout.unexpanded(spec.shape, spec.strides)
        bias = mask.new_full(core, -math.inf, dtype=dtype)
        return bias.masked_fill_(mask.as_strided(core, spec.strides), 0).expand(spec.shape)
    if spec.dtype not in (dtype, float32):
        raise RuntimeError(
            f"Expected attn_mask dtype to be bool or float or to match query dtype, but got {spec.dtype} and {dtype}"
        )
    return mask.to(dtype)


@public()
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`, where `scale` is by default 1 / sqrt(features).

    A bool mask is True where a query may see a key, and `is_causal` hides every key after the query's own position.
    A query that sees none gets zeros. With `enable_gqa`, neighbouring heads of the query share a key and a value.
    """
    dtype, p, causal, grouped = query._spec.dtype, as_real(dropout_p), bool(is_causal), bool(enable_gqa)
    if key._spec.dtype is not dtype or value._spec.dtype is not dtype:
        require_same_dtype("scaled_dot_product_attention", query=query, key=key, value=value)
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    if attn_mask is not None and attn_mask._spec.dtype is float32 and dtype.itemsize < 4 and dtype.is_floating_point:
        wide = widened(query), widened(key), widened(value)  # rather than round the mask
        return scaled_dot_product_attention(*wide, attn_mask, p, causal, scale=scale, enable_gqa=grouped).to(dtype)
    bias = None if attn_mask is None else _as_bias(attn_mask, query)
    mask = None if bias is None else bias._spec
    geometry = _geometry(query._spec, key._spec, value._spec, mask, causal, p > 0, grouped)
    scale = 1 / math.sqrt(query._spec.shape[-1] or 1) if scale is None else as_real(scale)
    keep = query.new_empty(geometry.scores, dtype=bool_) if p else None
    if keep is not None:
        keep = keep.bernoulli_(1 - p) if p < 1 else keep.zero_()
    operands = query, key, value, bias, keep, scale, 1 / (1 - p) if p < 1 else 0.0
    if geometry.forward is None or recording(bias):
        return _composed(*operands, causal, grouped)
    result = geometry.forward.run(Tensor, *_arguments(*operands))
    return _ATTENTION.record(result, geometry, causal, *operands) if recording(query, key, value) else result
