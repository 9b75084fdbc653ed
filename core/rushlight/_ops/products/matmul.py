"""The matrix product, with or without an addend: one remembered plan, one launch and one node, whatever the ranks."""

from __future__ import annotations

import math

from rushlight._base import layout
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._define import Derivative, op, operators
from rushlight._dispatch.array import ArrayT, Input
from rushlight._dispatch.batching import Batch
from rushlight._dispatch.planning import plan
from rushlight._dispatch.replay import Plan
from rushlight._ops.elementwise.complex_parts import conj
from rushlight._ops.shapes.batches import pooled
from rushlight._ops.shapes.views import reshape, transpose, unsqueeze
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec

# By the operands' ranks. PyTorch computes the other cases in several steps, of which the last is a view.
_NODES = {(1, 1): "DotBackward0", (2, 1): "MvBackward0", (1, 2): "SqueezeBackward4", (2, 2): "MmBackward0"}


def product_shape(a: Spec, b: Spec) -> Shape:
    """The shape of `a @ b`, if there is such a product."""
    if not (a.shape and b.shape):
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, but they are {len(a.shape)}D and {len(b.shape)}D"
        )
    if a.shape[-1] != b.shape[-2:][0]:
        left, right = ("x".join(map(str, spec.shape)) for spec in (a, b))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({left} and {right})")
    if a.dtype is not b.dtype:
        raise RuntimeError(f"mat1 and mat2 must have the same dtype, but got {a.dtype} and {b.dtype}")
    return layout.broadcast_shapes((a.shape[:-2], b.shape[:-2])) + a.shape[-2:-1] + b.shape[-2:][1:]


def _viewed(spec: Spec, shape: Shape) -> Spec | None:
    strides = layout.view_strides(spec.shape, spec.strides, shape)
    return None if strides is None else intern_spec(spec.device, spec.dtype, shape, strides)


def _matrix_shapes(a: Shape, b: Shape) -> tuple[Shape, Shape, Shape]:
    """Those of the operands and the product, with a vector as a row on the left and as a column on the right."""
    a, b = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    return a, b, (*layout.broadcast_shapes((a[:-2], b[:-2])), a[-2], b[-1])


@memoize
def plan_product(a: Spec, b: Spec, addend: Spec | None = None) -> Plan:
    """That of `a @ b`, or of `a @ b + addend` where `check_addend` has passed."""
    shape = product_shape(a, b)
    operands = [a, b]
    if addend is not None:
        strides = layout.broadcast_strides(addend.shape, addend.strides, shape)
        operands.append(intern_spec(addend.device, addend.dtype, shape, strides))
    left, right, whole = shapes = _matrix_shapes(a.shape, b.shape)
    inputs = tuple(map(_viewed, operands, shapes))
    kernel, result = "matmul" if addend is None else "addmm", contiguous_spec(a.device, a.dtype, shape)
    count, (rows, inner), columns = math.prod(whole[:-2]), left[-2:], right[-1]
    if len(whole) > 2 and math.prod(right[:-2]) == 1:
        # A batch times one matrix is one tall product, if its rows are evenly spaced.
        folded = tuple(map(_viewed, operands, ((count * rows, inner), (inner, columns), (count * rows, columns))))
        inputs = folded if all(folded) else inputs
    elif len(whole) > 2 and math.prod(left[:-2]) == columns == 1:
        # So is one matrix times a batch of columns, with those as rows and the factors exchanged.
        matrix, *others = map(_viewed, operands, ((rows, inner), (count, inner), (count, rows)))
        if matrix and all(others):
            others.insert(1, intern_spec(a.device, a.dtype, matrix.shape[::-1], matrix.strides[::-1]))
            return plan(kernel, a.dtype, tuple(others)).viewed(result, as_class=_Exchanged)
    return plan(kernel, a.dtype, inputs).viewed(result)


class _Exchanged(Plan):
    """For a caller that passes the two factors in the other order."""

    __slots__ = ()

    def run(self, cls: type[ArrayT], /, *inputs: Input) -> ArrayT:
        return super().run(cls, inputs[1], inputs[0], *inputs[2:])


def _factor_gradient(left: Tensor, right: Tensor, factor: Spec, shape: Shape) -> Tensor:
    """`left @ right` as the gradient of a factor that has `shape` as a matrix, and laid out like that factor."""
    rows, columns = shape[-2:]
    if math.prod(shape[:-2]) == 1 and len(left._spec.shape) > 2:
        # The sum over the batch joins that over the inner dimension.
        inner = math.prod(left._spec.shape[:-2]) * left._spec.shape[-1]
        left, right = _mT(reshape(_mT(left), inner, rows)), reshape(right, inner, columns)
    if len(factor.shape) == 1:
        return reshape(matmul(left, right), factor.shape)
    by_columns = rows > 1 and columns > 1 and 0 < factor.strides[-2] < factor.strides[-1]
    result = _mT(matmul(_mT(right), _mT(left))) if by_columns else matmul(left, right)
    return result if len(result._spec.shape) >= len(shape) else reshape(result, shape)


def _mT(matrices: Tensor) -> Tensor:
    return transpose(matrices, -2, -1)


_remembered_shapes = memoize(_matrix_shapes)


def _left_gradient(grad: Tensor, b: Tensor, a_spec: Spec, a_batch: Batch) -> Tensor:
    left, _, whole = _remembered_shapes(a_spec.shape, b._spec.shape)
    adjoint = conj(_mT(b) if len(b._spec.shape) > 1 else unsqueeze(b, 0))
    grad = grad if grad._spec.shape == whole else reshape(grad, whole)
    grad, adjoint = pooled(a_batch, grad, adjoint) if len(left) == 2 else (grad, adjoint)
    return _factor_gradient(grad, adjoint, a_spec, left)


def _right_gradient(grad: Tensor, a: Tensor, b_spec: Spec, b_batch: Batch) -> Tensor:
    _, right, whole = _remembered_shapes(a._spec.shape, b_spec.shape)
    adjoint = conj(_mT(a) if len(a._spec.shape) > 1 else unsqueeze(a, 1))
    grad = grad if grad._spec.shape == whole else reshape(grad, whole)
    grad, adjoint = pooled(b_batch, grad, adjoint) if len(right) == 2 else (grad, adjoint)
    return _factor_gradient(adjoint, grad, b_spec, right)


_PRODUCT = Derivative("MmBackward0", lambda a, b: matmul(a, b), kind="bilinear", a=_left_gradient, b=_right_gradient)
_WITH_ADDEND = Derivative(
    "AddmmBackward0",
    lambda a, b, addend: matmul(a, b) if addend is None else matmul_add(a, b, addend),
    kind="bilinear",
    a=_left_gradient,
    b=_right_gradient,
    addend=lambda grad: grad,
)


@op(out="lossless")
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product over the last two dimensions, while the others broadcast. Either operand may be a vector."""
    try:
        first, second = input._storage, other._storage
    except AttributeError:
        raise TypeError(f"unsupported operand types for @: {type(input).__name__} and {type(other).__name__}") from None
    result = plan_product(input._spec, other._spec).run(Tensor, input, other)
    if first.watched or second.watched:
        name = _NODES.get((len(input._spec.shape), len(other._spec.shape)), "UnsafeViewBackward0")
        _PRODUCT.record(result, input, other, name=name)
    return result


@memoize
def plan_with_addend(a: Spec, b: Spec, addend: Spec) -> Plan | None:
    """None where the product is a sum of no terms, which the kernel does not cover."""
    check_addend(addend, product_shape(a, b), a)
    return plan_product(a, b, addend) if a.shape[-1] else None


def check_addend(addend: Spec, shape: Shape, factor: Spec) -> None:
    """Refuse an addend that would change the shape or the dtype of a product."""
    if addend.dtype is not factor.dtype:
        raise RuntimeError(f"self and mat2 must have the same dtype, but got {addend.dtype} and {factor.dtype}")
    if not layout.broadcasts_to(addend.shape, shape):
        raise RuntimeError(
            f"The expanded size of the tensor must match the existing size: an addend of shape {list(addend.shape)} "
            f"does not broadcast to the product's, {list(shape)}"
        )


def matmul_add(a: Tensor, b: Tensor, addend: Tensor, name: str = "AddmmBackward0") -> Tensor:
    """`a @ b + addend` in one launch, for operands of any ranks, as in a linear layer. `name` is that of its node."""
    found = plan_with_addend(a._spec, b._spec, addend._spec)
    if found is None:
        return matmul(a, b) + addend
    return _WITH_ADDEND.record(found.run(Tensor, a, b, addend), a, b, addend, name=name)


operators("matmul", matmul, variants="r")
