"""Makes sure that the ranks hold the same model, with the same values."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rushlight._base.dtypes import DType
from rushlight._tensor import Tensor
from rushlight.distributed._groups import ProcessGroup
from rushlight.distributed._nccl import link_for
from rushlight.distributed._objects import all_gather_object
from rushlight.distributed._staging import Staged

_BROADCAST_BYTES = 16 << 20
"""Small tensors travel together, in copies of about this size."""


def batches(tensors: Iterable[Tensor], limits: Iterator[float]) -> Iterator[list[Tensor]]:
    """Runs of tensors of one dtype, each within the next limit in bytes unless it is a single tensor."""
    filling: dict[DType, list[Tensor]] = {}
    room: dict[DType, float] = {}
    for tensor in tensors:
        if tensor.dtype in filling and tensor.nbytes > room[tensor.dtype]:
            yield filling.pop(tensor.dtype)
        if tensor.dtype not in filling:
            filling[tensor.dtype], room[tensor.dtype] = [], next(limits)
        filling[tensor.dtype].append(tensor)
        room[tensor.dtype] -= tensor.nbytes
    yield from filling.values()


def require_same_model(tensors: Mapping[str, Tensor], group: ProcessGroup) -> None:
    """Raise on every rank if any has tensors of other names, shapes or dtypes than the first, or trains other ones."""
    own = [
        f"'{name}' ({each.dtype}, {list(each.shape)}, requires_grad={each.requires_grad})"
        for name, each in tensors.items()
    ]
    models: list[Any] = [None] * group.size()
    all_gather_object(models, own, group)
    for rank, model in zip(group._ranks, models, strict=True):
        for expected, found in itertools.zip_longest(models[0], model, fillvalue="nothing more"):
            if found != expected:
                raise RuntimeError(
                    f"DDP expects same model across all ranks, but rank {rank} has {found} where rank "
                    f"{group._ranks[0]} has {expected}"
                )


def copy_from_rank(source: int, tensors: Iterable[Tensor], group: ProcessGroup) -> None:
    """Give the tensors, on every rank, the values that they have on the one at this position in the group."""
    sending = group.rank() == source
    for batch in batches(tensors, itertools.repeat(_BROADCAST_BYTES)):
        description = f"DDP's broadcast of {sum(each.numel() for each in batch)} x {batch[0].dtype}"
        if link := link_for(group, *batch):
            link.broadcast(description, batch, source).wait()
        else:
            staged = Staged(batch, load=sending)
            group._track(description, group._comm.Ibcast(staged.raw, source), tuple if sending else staged.store).wait()
