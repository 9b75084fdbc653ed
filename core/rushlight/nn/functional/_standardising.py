"""The nodes behind the norms: one launch forward and one backward, or a formula if that must be differentiated."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._autograd.graph import Gradients
from rushlight._autograd.mode import mode
from rushlight._base.formats import MemoryFormat, contiguous_format, format_strides, suggested_format
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import record, recording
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


def _differentiable_backward(
    grad: Tensor, input: Tensor, weight: Tensor, eps: float, dims: Shape, centred: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The input's gradient, and the terms whose sums are those of the weight and the bias."""
    grad, x = widened(grad), widened(input)
    x, g = x - x.mean(dims, True) if centred else x, grad * weight
    factor = ((x * x).mean(dims, True) + eps).rsqrt()
    z = x * factor
    pulled = g - z * (g * z).mean(dims, True)
    return (pulled - g.mean(dims, True) if centred else pulled) * factor, grad * z, grad


@memoize
def _rows_plan(input: Spec, weight: Spec, bias: Spec, centred: bool) -> Plan:
    return plan("layer_norm", input.dtype, (input, weight, bias, None), (("centred", centred),))


def standardised_rows(input: Tensor, weight: Tensor, bias: Tensor, eps: float, centred: bool) -> Tensor:
    """Layer or RMS normalisation of the last dimension of an input that is not empty."""
    result = _rows_plan(input._spec, weight._spec, bias._spec, centred).run(Tensor, input, weight, bias, eps)
    if recording(input, weight, bias):
        record("NativeLayerNormBackward0", result, (input, weight, bias), _rows_backward, input, weight, eps, centred)
    return result


def _rows_backward(
    grad: Tensor, needed: Sequence[object], input: Tensor, weight: Tensor, eps: float, centred: bool
) -> Gradients:
    if mode.grad:
        return _differentiable_backward(grad, input, weight, eps, (-1,), centred)
    spec = input._spec
    rows = [each.reshape(-1, spec.shape[-1]) for each in (grad, input)]
    grads = run_many(Tensor, "layer_norm_backward", *rows, weight, eps, dtype=spec.dtype, centred=centred)
    grads[0]._spec = contiguous_spec(spec.device, spec.dtype, spec.shape)
    return grads


@memoize
def _channels_layout(spec: Spec) -> tuple[MemoryFormat, Spec, Spec]:
    """The format that the kernels work in, the spec of a tensor in it, and the [n,c,s] that they see of that."""
    shape, format = spec.shape, suggested_format(spec.shape, spec.strides)
    space = math.prod(shape[2:])
    cube = (shape[0], shape[1], space) if format is contiguous_format else (shape[0] * space, shape[1], 1)
    dense = intern_spec(spec.device, spec.dtype, shape, format_strides(shape, format))
    return format, dense, contiguous_spec(spec.device, spec.dtype, cube)


def _as_cube(tensor: Tensor, format: MemoryFormat, cube: Spec) -> Array:
    dense = tensor.contiguous(memory_format=format)
    return wrap(Array, dense._storage, cube, dense._offset)


def standardised_channels(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Batch normalisation of an input that is not empty, in float32 for a half type; with its mean and variance."""
    input, channels = widened(input), input._spec.shape[1]
    weight = input.new_ones(channels) if weight is None else weight
    bias = input.new_zeros(channels) if bias is None else bias
    format, dense, cube = _channels_layout(input._spec)
    result, mean, variance = run_many(Tensor, "batch_norm", _as_cube(input, format, cube), weight, bias, eps)
    result._spec = dense
    if recording(input, weight, bias):
        saved = input, weight, mean, variance, eps
        record("NativeBatchNormBackward0", result, (input, weight, bias), _channels_backward, *saved)
    return result, mean, variance


def _channels_backward(
    grad: Tensor, needed: Sequence[object], input: Tensor, weight: Tensor, mean: Tensor, variance: Tensor, eps: float
) -> Gradients:
    if mode.grad:
        dims = (0, *range(2, input.dim()))
        input_grad, *terms = _differentiable_backward(grad, input, per_channel(weight, input.dim()), eps, dims, True)
        return input_grad, *(each.sum(dims) for each in terms)
    format, dense, cube = _channels_layout(input._spec)
    cubes = [_as_cube(each, format, cube) for each in (grad, input)]
    grads = run_many(Tensor, "batch_norm_backward", *cubes, weight, mean, variance, eps)
    grads[0]._spec = dense
    return grads
