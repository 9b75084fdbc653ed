"""Collectives that move tensors as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta

from rushlight._define.arguments import as_int
from rushlight._tensor import Tensor
from rushlight.distributed._agreement import transfers
from rushlight.distributed._groups import Group, ProcessGroup, participating
from rushlight.distributed._nccl import link_for
from rushlight.distributed._staging import Staged, checked_list, checked_multiple, checked_tensors, contents
from rushlight.distributed._work import Work, concluded, wait_for_collectives

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "scatter",
]


def barrier(
    group: Group = None, async_op: bool = False, device_ids: object = None, timeout: timedelta | None = None
) -> Work | None:
    """Wait until every rank has got here, and the group's earlier collectives have completed."""
    if not (members := participating("barrier", group)):
        return None
    work = members._track("barrier", members._comm.Ibarrier())
    if async_op:
        return work
    work.wait(timeout)
    wait_for_collectives(members._key)
    return None


def monitored_barrier(group: Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """A barrier that raises after `timeout`."""
    barrier(group, timeout=timeout)


def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Work | None:
    """Give every rank's tensor the values of rank `src`."""
    checked_tensors("broadcast", tensor)
    if not (members := participating("broadcast", group)):
        return None
    root = members._position(src, group_src)
    description = f"broadcast of {contents(tensor)} from group rank {root}"
    if link := link_for(members, tensor):
        return concluded(link.broadcast(description, [tensor], root), async_op, tensor)
    sending = root == members.rank()
    staged = Staged([tensor], load=sending)
    request = members._comm.Ibcast(staged.raw, root)
    work = members._track(description, request, (lambda: [tensor]) if sending else staged.store)
    return concluded(work, async_op, tensor)


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Work | None:
    """Fill the list, on every rank, with the tensor of each. Their sizes may differ from rank to rank."""
    if not (members := participating("all_gather", group)):
        return None
    outputs = checked_list("all_gather", tensor_list, members.size(), members.rank(), tensor)
    sizes = [each.numel() for each in outputs]
    description = f"all_gather of {sizes} x {tensor.dtype}"
    if len(set(sizes)) == 1 and (link := link_for(members, tensor, *outputs)):
        return concluded(link.all_gather(description, outputs, tensor), async_op, tensor)
    into = Staged(outputs, load=False)
    request = members._comm.Iallgatherv(Staged([tensor]).apart_from(into).raw, (into.raw, into.sizes))
    return concluded(members._track(description, request, into.store), async_op, tensor)


def all_gather_single(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Work | None:
    """Fill the output, on every rank, with the ranks' inputs, stacked or concatenated along the first dimension."""
    if not (members := participating("all_gather_single", group)):
        return None
    checked_multiple("all_gather_single", output_tensor, input_tensor, members.size())
    description = f"all_gather_single of {contents(input_tensor)}"
    if link := link_for(members, input_tensor, output_tensor):
        return concluded(link.all_gather(description, [output_tensor], input_tensor), async_op, output_tensor)
    into = Staged([output_tensor], load=False)
    request = members._comm.Iallgather(Staged([input_tensor]).apart_from(into).raw, into.raw)
    return concluded(members._track(description, request, into.store), async_op, output_tensor)


all_gather_into_tensor = all_gather_single


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill the list of rank `dst`, by default 0, with the tensor of each rank. The others pass no list."""
    checked_tensors("gather", tensor)
    if not (members := participating("gather", group)):
        return None
    root = members._position(dst, group_dst, default=0)
    description, own = f"gather of {tensor.dtype} to group rank {root}", Staged([tensor])
    sent = ((root, tensor.nbytes),)
    if not checked_root("gather_list", gather_list, root == members.rank()):
        work = members._track(description, members._comm.Igatherv(own.raw, None, root), sent=sent)
        return concluded(work, async_op, tensor)
    into = Staged(checked_list("gather", gather_list, members.size(), root, tensor), load=False)
    request = members._comm.Igatherv(own.apart_from(into).raw, (into.raw, into.sizes), root)
    work = members._track(description, request, into.store, sent=sent, received=transfers(into.sizes))
    return concluded(work, async_op, tensor)


def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Give each rank's tensor the values at its position in the list of rank `src`, by default 0."""
    checked_tensors("scatter", tensor)
    if not (members := participating("scatter", group)):
        return None
    root, into = members._position(src, group_src, default=0), Staged([tensor], load=False)
    if checked_root("scatter_list", scatter_list, root == members.rank()):
        source = Staged(checked_list("scatter", scatter_list, members.size(), root, tensor)).apart_from(into)
        request, sent = members._comm.Iscatterv((source.raw, source.sizes), into.raw, root), transfers(source.sizes)
    else:
        request, sent = members._comm.Iscatterv(None, into.raw, root), ()
    description, received = f"scatter of {tensor.dtype} from group rank {root}", ((root, tensor.nbytes),)
    return concluded(members._track(description, request, into.store, sent=sent, received=received), async_op, tensor)


def checked_root(name: str, items: Sequence[object] | None, is_root: bool) -> bool:
    """`is_root`, after checking that the list is given there and only there."""
    if is_root != (items is not None and len(items) > 0):
        raise ValueError(f"Argument {name} must be specified on the root rank, and must NOT be on any other")
    return is_root


def all_to_all(
    output_tensor_list: list[Tensor], input_tensor_list: list[Tensor], group: Group = None, async_op: bool = False
) -> Work | None:
    """Send the i-th input to rank i, and receive the i-th output from it."""
    if not (members := participating("all_to_all", group)):
        return None
    size, rank = members.size(), members.rank()
    if len(input_tensor_list) != size:
        raise RuntimeError(f"all_to_all: invalid tensor list (expected length {size}, got {len(input_tensor_list)})")
    checked_tensors("all_to_all", *input_tensor_list)
    into = Staged(checked_list("all_to_all", output_tensor_list, size, rank, input_tensor_list[rank]), load=False)
    source = Staged(input_tensor_list)
    return concluded(_exchange(source, source.sizes, into, into.sizes, members), async_op, output_tensor_list[rank])


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of two tensors that are split along their first dimension, by default evenly."""
    checked_tensors("all_to_all_single", output, input)
    if not (members := participating("all_to_all_single", group)):
        return None
    sent = _split_bytes(input, input_split_sizes, members.size())
    received = _split_bytes(output, output_split_sizes, members.size())
    work = _exchange(Staged([input]), sent, Staged([output], load=False), received, members)
    return concluded(work, async_op, output)


def _exchange(source: Staged, sent: list[int], into: Staged, received: list[int], members: ProcessGroup) -> Work:
    request = members._comm.Ialltoallv((source.apart_from(into).raw, sent), (into.raw, received))
    description = f"all_to_all of {into.array.dtype}"
    return members._track(description, request, into.store, sent=transfers(sent), received=transfers(received))


def _split_bytes(tensor: Tensor, sizes: Sequence[int] | None, ranks: int) -> list[int]:
    rows = [as_int(each) for each in sizes] if sizes else [len(tensor) // ranks] * ranks
    if len(rows) != ranks or sum(rows) != len(tensor) or min(rows) < 0:
        raise RuntimeError(f"Split sizes {rows} don't divide dim 0 of {list(tensor.shape)} among {ranks} ranks")
    return [count * math.prod(tensor.shape[1:]) * tensor.dtype.itemsize for count in rows]
