"""Python objects between ranks. They travel pickled, so the ranks of a job must trust each other."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._dispatch.transfer import host_view
from rushlight._ops.memory.exchange import from_numpy
from rushlight._tensor import Tensor
from rushlight.distributed._collectives import all_gather, all_gather_single, broadcast, checked_root, gather, scatter
from rushlight.distributed._groups import Group, ProcessGroup, participating
from rushlight.distributed._messages import recv, send

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


def _pickled(value: object) -> Tensor:
    return from_numpy(np.frombuffer(bytearray(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)), np.uint8))


def _unpickled(data: Tensor) -> Any:
    return pickle.loads(host_view(data))  # type: ignore[arg-type]


def _room(size: int | Tensor) -> Tensor:
    return from_numpy(np.empty(int(size), np.uint8))


def _length(size: int = 0) -> Tensor:
    return from_numpy(np.array([size], np.int64))


def _lengths(data: Tensor, members: ProcessGroup) -> list[int]:
    lengths = np.empty(members.size(), np.int64)
    all_gather_single(from_numpy(lengths), _length(len(data)), members)
    return list(map(int, lengths))


def _require_length(name: str, items: Sequence[object] | None, length: int) -> None:
    if len(items or ()) < length:
        raise ValueError(f"{name} must have room for {length} objects, but its length is {len(items or ())}")


def _fill(name: str, items: list[Any], values: list[Any]) -> None:
    _require_length(name, items, len(values))
    items[: len(values)] = values


def all_gather_object(object_list: list[Any], obj: object, group: Group = None) -> None:
    """Fill the list, on every rank, with the object of each."""
    if members := participating("all_gather_object", group):
        data = _pickled(obj)
        received = [_room(size) for size in _lengths(data, members)]
        all_gather(received, data, members)
        _fill("object_list", object_list, [_unpickled(each) for each in received])


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill the list of rank `dst`, by default 0, with the object of each rank. The others pass no list."""
    if members := participating("gather_object", group):
        root, data = members._position(dst, group_dst, default=0), _pickled(obj)
        is_root = checked_root("object_gather_list", object_gather_list, root == members.rank())
        received = [_room(size) for size in _lengths(data, members) if is_root]
        gather(data, received, group=members, group_dst=root)
        _fill("object_gather_list", object_gather_list or [], [_unpickled(each) for each in received])


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Fill every rank's list with the objects of rank `src`, by default 0."""
    if members := participating("broadcast_object_list", group):
        root = members._position(src, group_src, default=0)
        sending = root == members.rank()
        data = _pickled(list(object_list)) if sending else _room(0)
        broadcast(length := _length(len(data)), group=members, group_src=root)
        broadcast(data := data if sending else _room(length), group=members, group_src=root)
        if not sending:
            _fill("object_list", object_list, _unpickled(data))


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Put first in each rank's output list the object at its position in the input list of rank `src`, by default 0."""
    if members := participating("scatter_object_list", group):
        root = members._position(src, group_src, default=0)
        _require_length("scatter_object_output_list", scatter_object_output_list, 1)
        sent = [_pickled(each) for each in scatter_object_input_list or ()] if root == members.rank() else []
        scatter(length := _length(), [_length(len(each)) for each in sent], group=members, group_src=root)
        scatter(data := _room(length), sent, group=members, group_src=root)
        scatter_object_output_list[0] = _unpickled(data)


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group = None,
    device: object = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    """Send some objects to rank `dst`."""
    if members := participating("send_object_list", group):
        data = _pickled(list(object_list))
        for each in _length(len(data)), data:
            send(each, dst, members, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int:
    """Fill the list with objects from rank `src`, or else from any. Returns the sender's global rank."""
    if not (members := participating("recv_object_list", group)):
        return -1
    sender = recv(length := _length(), src, members, group_src=group_src)
    recv(data := _room(length), sender, members)
    _fill("object_list", object_list, _unpickled(data))
    return sender
