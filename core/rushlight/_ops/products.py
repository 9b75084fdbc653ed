"""The products that are named after BLAS routines. They take exact ranks, and do not broadcast their factors."""

from __future__ import annotations

from rushlight._arguments import as_scalar, fitting, require_dims
from rushlight._define import common_dtype, named, op
from rushlight._dtypes import Number, compute_dtype
from rushlight._ops.arithmetic import checked_scale
from rushlight._ops.matmul import check_addend, matmul, matmul_add, product_shape
from rushlight._tensor import Tensor


@op(out=True)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    if not len(input._spec.shape) == len(mat2._spec.shape) == 2:
        require_dims("mm", 2, input=input, mat2=mat2)
    return matmul(input, mat2)


def _require_batches(name: str, batch1: Tensor, batch2: Tensor) -> None:
    first, second = batch1._spec.shape, batch2._spec.shape
    if not (len(first) == len(second) == 3 and first[::2] == second[:2]):
        require_dims(name, 3, batch1=batch1, batch2=batch2)
        raise RuntimeError(
            f"Expected size for first two dimensions of batch2 tensor to be: {list(first[::2])} but got: "
            f"{list(second[:2])}."
        )


@op(out=True)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long stacks of matrices."""
    _require_batches("bmm", input, mat2)
    return named("BmmBackward0", matmul(input, mat2))


def _require_matrix_and_vector(name: str, mat: Tensor, vec: Tensor) -> None:
    require_dims(name, 2, mat=mat)
    require_dims(name, 1, vec=vec)


@op(out=True)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _require_matrix_and_vector("mv", input, vec)
    return matmul(input, vec)


@op(out=True)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The sum of the products of two vectors' elements."""
    first, second = input._spec.shape, tensor._spec.shape
    if not len(first) == len(second) == 1:
        raise RuntimeError(f"1D tensors expected, but got {len(first)}D and {len(second)}D tensors")
    if first != second:
        raise RuntimeError(f"inconsistent tensor size: the vectors have {first[0]} and {second[0]} elements")
    return matmul(input, tensor)


@op(out=True)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with the first vector conjugated."""
    return named("VdotBackward0", dot(input.conj(), other))


@op(aliases="ger", out=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    require_dims("outer", 1, input=input, vec2=vec2)
    return input.unsqueeze(1) * vec2


def _weighted_sum(input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """beta * input + alpha * product, in the dtype of the product. A beta of 0 hides even a NaN."""
    addend = input.to(product._spec.dtype)
    if beta != 1:
        addend = addend * beta if beta else addend.clone().zero_()
    return (product if alpha == 1 else product * alpha) + addend


def _add_product(
    name: str, input: Tensor, a: Tensor, b: Tensor, beta: Number | Tensor, alpha: Number | Tensor
) -> Tensor:
    beta, alpha = as_scalar(beta), as_scalar(alpha)
    if beta == alpha == 1:
        return matmul_add(a, b, input, name)
    check_addend(input._spec, product_shape(a._spec, b._spec), a._spec)
    dtype = input._spec.dtype
    wide = compute_dtype(dtype)
    result = _weighted_sum(input, matmul(a.to(wide), b.to(wide)), fitting(beta, wide), fitting(alpha, wide))
    return named(name, result.to(dtype))


@op(inplace=True, out=True)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number | Tensor = 1, alpha: Number | Tensor = 1
) -> Tensor:
    """beta * input + alpha * mm(mat1, mat2). If beta is 0, input is ignored."""
    if not len(mat1._spec.shape) == len(mat2._spec.shape) == 2:
        require_dims("addmm", 2, mat1=mat1, mat2=mat2)
    return _add_product("AddmmBackward0", input, mat1, mat2, beta, alpha)


@op(inplace=True, out=True)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Number | Tensor = 1, alpha: Number | Tensor = 1) -> Tensor:
    """beta * input + alpha * mv(mat, vec). If beta is 0, input is ignored."""
    _require_matrix_and_vector("addmv", mat, vec)
    return _add_product("AddmvBackward0", input, mat, vec, beta, alpha)


@op(inplace=True, out=True)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number | Tensor = 1, alpha: Number | Tensor = 1
) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2). If beta is 0, input is ignored."""
    _require_batches("baddbmm", batch1, batch2)
    return _add_product("BaddbmmBackward0", input, batch1, batch2, beta, alpha)


@op(inplace=True, out=True)
def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number | Tensor = 1, alpha: Number | Tensor = 1
) -> Tensor:
    """beta * input + alpha * bmm(batch1, batch2).sum(0). If beta is 0, input is ignored."""
    _require_batches("addbmm", batch1, batch2)
    return _add_product("AddbmmBackward0", input, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta, alpha)


@op(inplace=True, out=True)
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number | Tensor = 1, alpha: Number | Tensor = 1) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2). If beta is 0, input is ignored."""
    require_dims("addr", 1, vec1=vec1, vec2=vec2)
    dtype = common_dtype(input, vec1, vec2)
    wide = compute_dtype(dtype)
    product = outer(vec1.to(wide), vec2.to(wide))
    addend = input.expand(product._spec.shape)
    beta, alpha = (checked_scale(factor, product, product) for factor in (beta, alpha))
    return named("AddrBackward0", _weighted_sum(addend, product, beta, alpha).to(dtype))
