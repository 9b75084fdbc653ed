"""Collectives that combine the ranks' tensors, element by element."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._base.dtypes import DType, bool_, is_inexact
from rushlight._tensor import Tensor
from rushlight.distributed._groups import Group, ProcessGroup, participating
from rushlight.distributed._job import job
from rushlight.distributed._nccl import Link, can_sum, link_for
from rushlight.distributed._staging import (
    Staged,
    checked_list,
    checked_multiple,
    checked_tensors,
    contents,
    summing_dtype,
)
from rushlight.distributed._work import Work, concluded

__all__ = ["ReduceOp", "all_reduce", "reduce", "reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor"]


class ReduceOp(enum.Enum):
    """How the ranks' elements are combined."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # in PyTorch the members have a type of their own


_LOGICAL = {"SUM": "LOR", "MAX": "LOR", "BOR": "LOR", "PRODUCT": "LAND", "MIN": "LAND", "BAND": "LAND", "BXOR": "LXOR"}
_ARITHMETIC = {"AVG": "SUM", "PRODUCT": "PROD"}


def _operation(name: str, op: ReduceOp, dtype: DType) -> Any:
    """MPI's counterpart."""
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{name}: op must be a ReduceOp, not {op!r}")
    if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise ValueError(f"{name} does not support {op} on complex tensors")
    if op in (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR) and is_inexact(dtype):
        raise RuntimeError(f"Cannot use {op} with non-integral dtype {dtype}")
    if op is ReduceOp.AVG and not is_inexact(dtype):
        raise RuntimeError(f"Cannot use {op} with {dtype}, which cannot hold a mean")
    if op in (ReduceOp.MIN, ReduceOp.MAX) and dtype.is_floating_point:
        return _extreme(job().mpi, np.minimum if op is ReduceOp.MIN else np.maximum)
    return getattr(job().mpi, (_LOGICAL if dtype is bool_ else _ARITHMETIC).get(op.name, op.name))


@functools.cache
def _extreme(mpi: Any, choose: np.ufunc) -> Any:
    """MPI's own MIN and MAX keep or drop a NaN by its position, and may leave the ranks with different results."""

    def combine(incoming: Any, total: Any, datatype: Any) -> None:
        result = np.frombuffer(total, datatype.typestr)
        choose(np.frombuffer(incoming, datatype.typestr), result, out=result)

    return mpi.Op.Create(combine, commute=True)


def _summing_link(op: ReduceOp, members: ProcessGroup, *tensors: Tensor) -> Link | None:
    """NCCL, for the ops in which its results are the same as the host's."""
    return link_for(members, *tensors) if op in (ReduceOp.SUM, ReduceOp.AVG) and can_sum(tensors[0].dtype) else None


def _divisor(op: ReduceOp, members: ProcessGroup) -> int:
    return members.size() if op is ReduceOp.AVG else 1


def _deliver(total: Staged, op: ReduceOp, members: ProcessGroup) -> Sequence[Tensor]:
    if op is ReduceOp.AVG:
        with np.errstate(all="ignore"):
            total.array /= members.size()
    return total.store()


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Replace the tensor, on every rank, by the combination of them all."""
    checked_tensors("all_reduce", tensor)
    if not (members := participating("all_reduce", group)):
        return None
    operation, description = _operation("all_reduce", op, tensor.dtype), f"all_reduce ({op.name}) of {contents(tensor)}"
    if link := _summing_link(op, members, tensor):
        return concluded(link.all_reduce(description, tensor, _divisor(op, members)), async_op, tensor)
    total = Staged([tensor], summing_dtype(tensor.dtype))
    request = members._comm.Iallreduce(job().mpi.IN_PLACE, total.array, operation)
    return concluded(members._track(description, request, lambda: _deliver(total, op, members)), async_op, tensor)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Replace the tensor of rank `dst` by the combination of them all. The others' stay as they are."""
    checked_tensors("reduce", tensor)
    if not (members := participating("reduce", group)):
        return None
    root = members._position(dst, group_dst)
    operation = _operation("reduce", op, tensor.dtype)
    description = f"reduce ({op.name}) of {contents(tensor)} to group rank {root}"
    if link := _summing_link(op, members, tensor):
        return concluded(link.reduce(description, tensor, _divisor(op, members), root), async_op, tensor)
    total = Staged([tensor], summing_dtype(tensor.dtype))
    if root != members.rank():
        request = members._comm.Ireduce(total.array, None, operation, root)
        return concluded(members._track(description, request), async_op, tensor)
    request = members._comm.Ireduce(job().mpi.IN_PLACE, total.array, operation, root)
    return concluded(members._track(description, request, lambda: _deliver(total, op, members)), async_op, tensor)


def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """Give each rank the combination of the tensors at its position in all the ranks' lists."""
    if not (members := participating("reduce_scatter", group)):
        return None
    inputs = checked_list("reduce_scatter", input_list, members.size(), members.rank(), output)
    return _reduce_scatter(output, inputs, [each.numel() for each in inputs], op, members, async_op)


def reduce_scatter_single(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Work | None:
    """`reduce_scatter` of tensors that are stacked or concatenated along the first dimension of `input`."""
    if not (members := participating("reduce_scatter_single", group)):
        return None
    checked_multiple("reduce_scatter_single", input, output, members.size())
    return _reduce_scatter(output, [input], [output.numel()] * members.size(), op, members, async_op)


reduce_scatter_tensor = reduce_scatter_single


def _reduce_scatter(
    output: Tensor, inputs: list[Tensor], counts: list[int], op: ReduceOp, members: ProcessGroup, async_op: bool
) -> Work | None:
    operation, dtype = _operation("reduce_scatter", op, output.dtype), summing_dtype(output.dtype)
    description = f"reduce_scatter ({op.name}) of {counts} x {output.dtype}"
    if len(set(counts)) == 1 and (link := _summing_link(op, members, output, *inputs)):
        return concluded(link.reduce_scatter(description, output, inputs, _divisor(op, members)), async_op, output)
    total = Staged([output], dtype, load=False)
    terms = Staged(inputs, dtype).apart_from(total)
    request = members._comm.Ireduce_scatter(terms.array, total.array, counts, operation)
    return concluded(members._track(description, request, lambda: _deliver(total, op, members)), async_op, output)
