"""The nodes behind the norms: one launch forward and one backward, or a formula for any other derivative."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._autograd.graph import Gradients
from rushlight._base.formats import MemoryFormat, contiguous_format, format_strides, suggested_format
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import Derivative, recording
from rushlight._dispatch.array import Array, wrap
from rushlight._dispatch.planning import plan
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import run_many
from rushlight._ops.reductions.sums import widened
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec


def per_channel(values: Tensor, rank: int) -> Tensor:
    """A value for each channel, in the shape that broadcasts to `[batch, channels, ...]`."""
    return values.reshape(values._spec.numel, *[1] * (rank - 2))


def _composed(input: Tensor, weight: Tensor, bias: Tensor, eps: float, dims: Shape, centred: bool) -> Tensor:
    x = widened(input)
    x = x - x.mean(dims, True) if centred else x
    return (x * ((x * x).mean(dims, True) + eps).rsqrt() * weight + bias).to(input._spec.dtype)


@memoize
def _rows_plan(input: Spec, weight: Spec, bias: Spec, centred: bool) -> Plan:
    return plan("layer_norm", input.dtype, (input, weight, bias, None), (("centred", centred),))


def standardised_rows(input: Tensor, weight: Tensor, bias: Tensor, eps: float, centred: bool) -> Tensor:
    """Layer or RMS normalisation of the last dimension of an input that is not empty."""
    result = _rows_plan(input._spec, weight._spec, bias._spec, centred).run(Tensor, input, weight, bias, eps)
    return _ROWS.record(result, input, weight, bias, eps, centred) if recording(input, weight, bias) else result


def _rows_backward(
    grad: Tensor, needed: Sequence[object], input: Tensor, weight: Tensor, bias: Tensor, eps: float, centred: bool
) -> Gradients:
    spec = input._spec
    rows = [each.reshape(-1, spec.shape[-1]) for each in (grad, input)]
    grads = run_many(Tensor, "layer_norm_backward", *rows, weight, eps, dtype=spec.dtype, centred=centred)
    grads[0]._spec = contiguous_spec(spec.device, spec.dtype, spec.shape)
    return grads


_ROWS = Derivative(
    "NativeLayerNormBackward0",
    standardised_rows,
    jointly=("input weight bias", _rows_backward),
    composite=lambda input, weight, bias, eps, centred: _composed(input, weight, bias, eps, (-1,), centred),
)


@memoize
def _channels_layout(spec: Spec, by_sample: bool) -> tuple[MemoryFormat, Spec, Spec]:
    """The format that the kernels work in, the spec of a tensor in it, and the [n,c,s] that they see of that."""
    shape, format = spec.shape, suggested_format(spec.shape, spec.strides)
    batch, samples, space = shape[:by_sample], 1 if by_sample else shape[0], math.prod(shape[2:])
    cube = (samples, shape[1], space) if format is contiguous_format else (samples * space, shape[1], 1)
    dense = intern_spec(spec.device, spec.dtype, shape, format_strides(shape, format))
    return format, dense, contiguous_spec(spec.device, spec.dtype, batch + cube)


def _by_channel(suffix: str, group: int | None, tensors: Sequence[Tensor], *rest: Tensor | float) -> tuple[Tensor, ...]:
    """The results of a kernel, whose first is laid out like the last of the tensors."""
    format, dense, cube = _channels_layout(tensors[-1]._spec, group is not None)
    packed = [each.contiguous(memory_format=format) for each in tensors]
    cubes = [wrap(Array, each._storage, cube, each._offset) for each in packed]
    if group is None:
        results = run_many(Tensor, "batch_norm" + suffix, *cubes, *rest)
    else:
        results = run_many(Tensor, "group_norm" + suffix, *cubes, *rest, group=group)
    results[0]._spec = dense
    return results


def standardised_channels(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, group: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Batch normalisation of an input that is not empty, in float32 for a half type; with its mean and variance.

    With `group`, those are of so many adjacent channels in each sample.
    """
    input, channels = widened(input), input._spec.shape[1]
    weight = input.new_ones(channels) if weight is None else weight
    bias = input.new_zeros(channels) if bias is None else bias
    result, mean, variance = _by_channel("", group, [input], weight, bias, eps)
    return _CHANNELS.record(result, input, weight, bias, eps, group, mean, variance), mean, variance


def _channels_composed(
    input: Tensor, weight: Tensor, bias: Tensor, eps: float, group: int | None, *moments: Tensor
) -> Tensor:
    rank = input.dim()
    if group is None:
        return _composed(input, per_channel(weight, rank), per_channel(bias, rank), eps, (0, *range(2, rank)), True)
    weight, bias = (each.reshape(-1, group, *[1] * (rank - 2)) for each in (weight, bias))
    return _composed(input.unflatten(1, (-1, group)), weight, bias, eps, tuple(range(2, rank + 1)), True).flatten(1, 2)


def _channels_backward(
    grad: Tensor,
    needed: Sequence[object],
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    group: int | None,
    *moments: Tensor,
) -> Gradients:
    return _by_channel("_backward", group, [grad, input], weight, *moments, eps)


_CHANNELS = Derivative(
    "NativeBatchNormBackward0",
    "input weight bias eps group *moments",
    jointly=("input weight bias", _channels_backward),
    composite=_channels_composed,
)
