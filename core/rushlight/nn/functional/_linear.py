"""Affine maps of the last dimension."""

from __future__ import annotations

from rushlight._base.memo import memoize
from rushlight._define import Derivative, public, recording
from rushlight._define.arguments import require_same_dtype
from rushlight._dispatch.batching import Batch
from rushlight._dispatch.replay import Plan
from rushlight._ops.elementwise.complex_parts import conj
from rushlight._ops.products.matmul import matmul, matmul_add, plan_product, plan_with_addend
from rushlight._ops.reductions.sums import widened
from rushlight._ops.shapes.batches import pooled
from rushlight._ops.shapes.views import reshape, transpose
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, intern_spec

__all__ = ["bilinear", "linear"]


@memoize
def _plan(input: Spec, weight: Spec, bias: Spec | None) -> Plan | None:
    """That of the product with the transposed weight; None unless that is a matrix with elements."""
    if len(weight.shape) > 2:
        raise RuntimeError(f"linear: expected a weight with <= 2 dimensions, but its shape is {list(weight.shape)}")
    if len(weight.shape) < 2 or not weight.numel:
        return None
    transposed = intern_spec(weight.device, weight.dtype, weight.shape[::-1], weight.strides[::-1])
    return plan_product(input, transposed) if bias is None else plan_with_addend(input, transposed, bias)


def _weight_gradient(grad: Tensor, input: Tensor, weight_batch: Batch) -> Tensor:
    grad, input = pooled(weight_batch, grad, input)
    return matmul(transpose(_rows(grad), 0, 1), conj(_rows(input)))


_LINEAR = Derivative(
    "AddmmBackward0",
    lambda bias, input, weight: linear(input, weight, bias),
    kind="bilinear",
    bias=lambda grad: grad,
    input=lambda grad, weight: matmul(grad, conj(weight)),
    weight=_weight_gradient,
)


def _rows(batch: Tensor) -> Tensor:
    spec = batch._spec
    return batch if len(spec.shape) == 2 else reshape(batch, spec.numel // spec.shape[-1], spec.shape[-1])


@public(out="lossless")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, over any leading dimensions."""
    # One launch and one node: the weight's transpose exists only in the plan.
    found = _plan(input._spec, weight._spec, None if bias is None else bias._spec)
    if found is None:
        return matmul(input, weight.t()) if bias is None else matmul_add(input, weight.t(), bias)
    result = found.run(Tensor, input, weight) if bias is None else found.run(Tensor, input, weight, bias)
    if recording(weight, input, bias):
        name = "ViewBackward0" if len(input._spec.shape) != 2 else "MmBackward0" if bias is None else "AddmmBackward0"
        _LINEAR.record(result, bias, input, weight, name=name)
    return result


@public()
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature k, over any leading dimensions."""
    shapes = [list(each.shape) for each in (input1, input2, weight)]
    if input1.shape[:-1] != input2.shape[:-1] or weight.ndim != 3 or shapes[2][1:] != shapes[0][-1:] + shapes[1][-1:]:
        raise RuntimeError(
            "bilinear(): expected the shapes [*, a], [*, b] and [k, a, b] for the inputs and the weight, but got "
            "{}, {} and {}".format(*shapes)
        )
    count, first, second = weight.shape
    if bias is not None and bias.shape != (count,):
        raise RuntimeError(f"bilinear(): bias size does not match weight size: got {list(bias.shape)} for [{count}]")
    require_same_dtype("bilinear", input1=input1, input2=input2, weight=weight)
    partial = linear(widened(input2), widened(weight).reshape(count * first, second)).unflatten(-1, (count, first))
    result = matmul(partial, widened(input1).unsqueeze(-1)).squeeze(-1)
    return (result if bias is None else result + bias).to(weight.dtype)
