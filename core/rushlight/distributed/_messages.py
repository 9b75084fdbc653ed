"""Tensors from one rank to another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rushlight._tensor import Tensor
from rushlight.distributed._groups import Group, own_group, participating
from rushlight.distributed._job import job
from rushlight.distributed._staging import Staged, checked_tensors
from rushlight.distributed._work import Work

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]


def isend(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> Work | None:
    """Start sending a tensor to rank `dst`."""
    checked_tensors("send", tensor)
    if not (members := participating("send", group)):
        return None
    peer = members._position(dst, group_dst)
    request = members._comm.Isend(Staged([tensor]).raw, peer, tag)
    return Work("send", request, [members._ranks[peer]], members._timeout)


def irecv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> Work | None:
    """Start receiving into a tensor the next message with this tag, from rank `src` or else from any."""
    checked_tensors("recv", tensor)
    if not (members := participating("recv", group)):
        return None
    if src is None and group_src is None:
        peer, senders = None, [rank for rank in members._ranks if rank != job().rank]
    else:
        peer = members._position(src, group_src)
        senders = [members._ranks[peer]]
    into = Staged([tensor])  # a shorter message leaves the rest as it was
    return Work("recv", members._inbox.receive(into.raw, peer, tag), senders, members._timeout, into.store)


def send(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Send a tensor to rank `dst`, and return once it may be changed."""
    if members := participating("send", group):
        if members._position(dst, group_dst) == members.rank():
            raise ValueError(f"Invalid destination rank: {job().rank} is the rank of the current process")
        if work := isend(tensor, dst, members, tag, group_dst):
            work.wait()


def recv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Receive into a tensor, from rank `src` or else from any. Returns the sender's global rank."""
    if not (work := irecv(tensor, src, group, tag, group_src)):
        return -1
    work.wait()
    return own_group(group)._ranks[int(work._status.source)]


@dataclass
class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Work | None]
    tensor: Tensor
    peer: int | None = None
    group: Group = None
    tag: int = 0
    group_peer: int | None = None

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError(f"Invalid op: expected isend or irecv, but got {self.op!r}")


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Work]:
    """Start several sends and receives."""
    started = [each.op(each.tensor, each.peer, each.group, each.tag, each.group_peer) for each in p2p_op_list]
    return [work for work in started if work]
