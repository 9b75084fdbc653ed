"""Collectives that autograd can differentiate. A rank's gradient is that of the sum of all the ranks' losses.

Each is a linear map from all the ranks' inputs to all their outputs, so its gradient is its adjoint: another of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from rushlight import distributed as dist
from rushlight._autograd.mode import no_grad
from rushlight._tensor import Tensor
from rushlight.autograd import Function
from rushlight.distributed._groups import Group
from rushlight.distributed._reductions import ReduceOp

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "scatter",
]

Tensors = Sequence[Tensor]
Map = Callable[[Tensors], Tensors]


class _Exchange(Function):
    @staticmethod
    def forward(ctx: Any, collective: Map, adjoint: Map, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.collective, ctx.adjoint = collective, adjoint
        return tuple(collective(inputs))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_exchange(ctx.adjoint, ctx.collective, grads)


def _exchange(collective: Map, adjoint: Map, inputs: Tensors) -> tuple[Tensor, ...]:
    return tuple(_Exchange.apply(collective, adjoint, *inputs))


def broadcast(tensor: Tensor, src: int, group: Group = None) -> Tensor:
    """Rank `src`'s tensor."""
    return _exchange(partial(_broadcast, src, group), partial(_reduce, src, ReduceOp.SUM, group), [tensor])[0]


def reduce(tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """On rank `dst`, the combination of the ranks' tensors; elsewhere zeros."""
    adjoint = _for_op(op, group, partial(_broadcast, dst, group))
    return _exchange(partial(_reduce, dst, op, group), adjoint, [tensor])[0]


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """The combination of the ranks' tensors."""
    adjoint = _for_op(op, group, partial(_all_reduce, ReduceOp.SUM, group))
    return _exchange(partial(_all_reduce, op, group), adjoint, [tensor])[0]


def gather(tensor: Tensor, dst: int = 0, group: Group = None) -> tuple[Tensor, ...]:
    """On rank `dst`, the tensor of each rank; elsewhere as many of zeros."""
    return _exchange(partial(_gather, dst, group), partial(_scatter, dst, group), [tensor])


def scatter(tensors: Tensors, src: int = 0, group: Group = None) -> Tensor:
    """The tensor at this rank's position in the list of rank `src`. Every rank gives a list of the same shapes."""
    return _exchange(partial(_scatter, src, group), partial(_gather, src, group), tensors)[0]


def all_gather(tensor: Tensor, group: Group = None) -> tuple[Tensor, ...]:
    """The tensor of each rank."""
    return _exchange(partial(_all_gather, group), partial(_reduce_scatter, ReduceOp.SUM, group), [tensor])


def reduce_scatter(output: Tensor, input_list: Tensors, op: ReduceOp = ReduceOp.SUM, group: Group = None) -> Tensor:
    """The combination of the tensors at this rank's position in all the ranks' lists. `output` gets a copy."""
    adjoint = _for_op(op, group, partial(_all_gather, group))
    return _copied([output], _exchange(partial(_reduce_scatter, op, group), adjoint, input_list))[0]


def all_to_all(output_tensor_list: Tensors, input_tensor_list: Tensors, group: Group = None) -> tuple[Tensor, ...]:
    """From each rank, the input at this rank's position. The outputs give their shapes, and get copies."""
    there, back = (
        partial(_all_to_all, [each.shape for each in tensors], group)
        for tensors in (output_tensor_list, input_tensor_list)
    )
    return _copied(output_tensor_list, _exchange(there, back, input_tensor_list))


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
) -> Tensor:
    """`all_to_all` of the parts of one tensor, along its first dimension."""
    there = partial(_all_to_all_single, output.shape, output_split_sizes, input_split_sizes, group)
    back = partial(_all_to_all_single, input.shape, input_split_sizes, output_split_sizes, group)
    return _copied([output], _exchange(there, back, [input]))[0]


def _for_op(op: ReduceOp, group: Group, adjoint_of_sum: Map) -> Map:
    def mean(grads: Tensors) -> Tensors:
        return [each / dist.get_world_size(group) for each in adjoint_of_sum(grads)]

    def refuse(grads: Tensors) -> NoReturn:
        raise NotImplementedError(f"the derivative of a reduction by {op} is not implemented, only by SUM and AVG")

    return {ReduceOp.SUM: adjoint_of_sum, ReduceOp.AVG: mean}.get(op, refuse)


def _copied(outputs: Tensors, results: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    with no_grad():
        for output, result in zip(outputs, results, strict=True):
            output.copy_(result.reshape(output.shape))
    return results


def _broadcast(src: int, group: Group, inputs: Tensors) -> Tensors:
    dist.broadcast(result := inputs[0].clone(), src, group)
    return [result]


def _reduce(dst: int, op: ReduceOp, group: Group, inputs: Tensors) -> Tensors:
    dist.reduce(result := inputs[0].clone(), dst, op, group)
    return [result if dist.get_rank() == dst else result.zero_()]


def _all_reduce(op: ReduceOp, group: Group, inputs: Tensors) -> Tensors:
    dist.all_reduce(result := inputs[0].clone(), op, group)
    return [result]


def _zeros_for_each_rank(like: Tensor, group: Group) -> list[Tensor]:
    return [like.new_zeros(like.shape) for _ in range(dist.get_world_size(group))]


def _gather(dst: int, group: Group, inputs: Tensors) -> Tensors:
    results = _zeros_for_each_rank(inputs[0], group)
    dist.gather(inputs[0], results if dist.get_rank() == dst else None, dst, group)
    return results


def _scatter(src: int, group: Group, inputs: Tensors) -> Tensors:
    dist.scatter(
        result := inputs[0].new_empty(inputs[0].shape), list(inputs) if dist.get_rank() == src else None, src, group
    )
    return [result]


def _all_gather(group: Group, inputs: Tensors) -> Tensors:
    dist.all_gather(results := _zeros_for_each_rank(inputs[0], group), inputs[0], group)
    return results


def _reduce_scatter(op: ReduceOp, group: Group, inputs: Tensors) -> Tensors:
    own = inputs[dist.get_rank(group)]
    dist.reduce_scatter(result := own.new_empty(own.shape), list(inputs), op, group)
    return [result]


def _all_to_all(shapes: Sequence[Sequence[int]], group: Group, inputs: Tensors) -> Tensors:
    dist.all_to_all(results := [inputs[0].new_empty(shape) for shape in shapes], list(inputs), group)
    return results


def _all_to_all_single(
    shape: Sequence[int], received: Sequence[int] | None, sent: Sequence[int] | None, group: Group, inputs: Tensors
) -> Tensors:
    dist.all_to_all_single(result := inputs[0].new_empty(shape), inputs[0], received, sent, group)
    return [result]
