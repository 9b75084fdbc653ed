"""Sets of ranks that communicate: making, querying and destroying them."""

from __future__ import annotations

import functools
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from rushlight._define.arguments import as_int
from rushlight._runtime.device_types import DeviceType
from rushlight._tensor import Tensor
from rushlight.distributed._agreement import Transfers, balance
from rushlight.distributed._backends import Backend, checked_backend, uses_nccl
from rushlight.distributed._job import MEETING_TAG, Job, job
from rushlight.distributed._joining import join
from rushlight.distributed._matching import Inbox
from rushlight.distributed._rendezvous import default_pg_timeout
from rushlight.distributed._stores.base import Store
from rushlight.distributed._work import Turn, Work, wait_for_collectives
from rushlight.plugin._device import Device

if TYPE_CHECKING:
    from rushlight.distributed._nccl import Link

__all__ = [
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_initialized",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
]


class ProcessGroup:
    """Ranks with a communicator of their own. All of them make it together, and start its collectives in one order."""

    def __init__(self, ranks: Sequence[int], backend: Backend, timeout: timedelta) -> None:
        self._ranks, self._backend, self._timeout = tuple(ranks), backend, _checked_timeout(timeout)
        self._rank = self._ranks.index(job().rank)
        job().groups[self._ranks] += 1
        self._key = self._ranks, job().groups[self._ranks]
        self._comm = _communicator(self._ranks, timeout)
        self._agreements = self._comm.Dup()
        self._inbox = Inbox(job().mpi, self._comm)
        self._world = GroupMember.WORLD
        self._destroyed = False
        self._links: dict[Device, Link] = {}
        self._store: Store | None = None
        weakref.finalize(self, _free, job(), self._comm, self._agreements)

    def rank(self) -> int:
        """This process's position in the group."""
        return self._rank

    def size(self) -> int:
        """How many ranks it has."""
        return len(self._ranks)

    @functools.cached_property
    def _ballots(self) -> Any:
        """The communicator in which the ranks order their collectives on GPUs. They must first ask for it together."""
        comm = self._comm.Dup()
        weakref.finalize(self, _free, job(), comm)
        return comm

    def _track(
        self,
        description: str,
        request: Any,
        finish: Callable[[], Sequence[Tensor]] = tuple,
        *,
        sent: Transfers = (),
        received: Transfers = (),
    ) -> Work:
        """Take charge of a collective that has just been started. Every rank must describe it in the same words.

        Sizes that may differ from rank to rank go in `sent` and `received` instead.
        """
        started = job().collectives
        started[self._key] += 1
        total = np.array([balance(self._rank, self.size(), description, sent, received)], np.uint64)
        summing = self._agreements.Iallreduce(job().mpi.IN_PLACE, total)
        turn = Turn(self._key, started[self._key], summing, total, uses_nccl(self._backend))
        return Work(description, request, self._ranks, self._timeout, finish, turn)

    def _position(self, global_rank: int | None, group_rank: int | None, default: int | None = None) -> int:
        """The position of a rank that is given in one of the two ways. `default` is a global rank."""
        if global_rank is not None and group_rank is not None:
            raise ValueError("Can't specify both group_rank and global_rank")
        if group_rank is not None:
            if not 0 <= as_int(group_rank) < self.size():
                raise ValueError(f"Group rank {group_rank} is not part of a group of {self.size()} ranks")
            return as_int(group_rank)
        if (rank := default if global_rank is None else as_int(global_rank)) is None:
            raise ValueError("Must specify global_rank or group_rank")
        if rank not in self._ranks:
            raise ValueError(f"Global rank {rank} is not part of the group of ranks {list(self._ranks)}")
        return self._ranks.index(rank)


def _checked_timeout(timeout: timedelta) -> timedelta:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"Expected timeout argument to be of type datetime.timedelta, got {timeout!r}")
    return timeout


def _communicator(ranks: Sequence[int], timeout: timedelta) -> Any:
    # Making one blocks, so the members first hear from each other, in a way that can time out.
    control, others = job().control, [rank for rank in ranks if rank != job().rank]
    greetings = [
        Work("making a process group", start(bytearray(), rank, MEETING_TAG), [rank], timeout)
        for rank in others
        for start in (control.Isend, control.Irecv)
    ]
    for greeting in greetings:
        greeting.wait()
    everyone = control.Get_group()
    members = everyone.Incl(ranks)
    comm = control.Create_group(members)
    members.Free()
    everyone.Free()
    return comm


def _free(owner: Job, *comms: Any) -> None:
    for comm in comms if owner.active else ():
        comm.Free()


class GroupMember:
    """`WORLD` is the default group, if there is one. `NON_GROUP_MEMBER` is what `new_group` gives to an outsider."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Final = -100


group = GroupMember
Group = ProcessGroup | int | None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Store | None = None,
    group_name: str = "",
    pg_options: object = None,
    device_id: object = None,
) -> None:
    """Make the default group. The ranks meet in `store`, or in the one that `init_method` names, by default env://.

    Those that an MPI launcher has started need neither. With no launcher and no rank given, the world is this process.
    """
    if is_initialized():
        raise ValueError("trying to initialize the default process group twice!")
    name = checked_backend(backend or Backend.GLOO)
    timeout = default_pg_timeout if timeout is None else _checked_timeout(timeout)
    store = join(init_method, store, as_int(rank), as_int(world_size), timeout)
    GroupMember.WORLD = ProcessGroup(range(job().size), name, timeout)
    GroupMember.WORLD._store = store


def is_initialized() -> bool:
    """Whether there is a default group."""
    return GroupMember.WORLD is not None


def default_group() -> ProcessGroup:
    """The group of all ranks."""
    if GroupMember.WORLD is None:
        raise ValueError("Default process group has not been initialized, please make sure to call init_process_group.")
    return GroupMember.WORLD


def default_store() -> Store:
    """The store in which the ranks met."""
    if (store := default_group()._store) is None:
        raise RuntimeError("Ranks that an MPI launcher starts have no store, unless init_process_group is given one")
    return store


def own_group(group: Group) -> ProcessGroup:
    """The group that an argument stands for, to which this rank must belong."""
    if group is None:
        return default_group()
    if not isinstance(group, ProcessGroup):
        raise ValueError(f"Invalid process group specified: {group!r} is not a group that this rank belongs to")
    if group._destroyed or (group._world is not None and group._world._destroyed):
        raise ValueError("Invalid process group specified: it has been destroyed")
    return group


def participating(name: str, group: Group) -> ProcessGroup | None:
    """The group of an exchange; None, with a warning, if this rank is outside it."""
    if group == GroupMember.NON_GROUP_MEMBER:
        message = f"Running {name} on global rank {get_rank()} which does not belong to the given group."
        warnings.warn(message, stacklevel=3)
        return None
    members = own_group(group)
    if not job().active:
        raise RuntimeError(f"{name} cannot run in a forked child of a rank, nor after MPI has been finalized")
    return members


def destroy_process_group(group: Group = None) -> None:
    """Finish a group's collectives and retire it. With the default group, all others are retired too."""
    if group == GroupMember.NON_GROUP_MEMBER:
        return
    members = own_group(group)
    if job().active:
        wait_for_collectives(members._key)
    members._destroyed, members._store = True, None
    if members is GroupMember.WORLD:
        GroupMember.WORLD = None


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: object = None,
    sort_ranks: bool = True,
) -> ProcessGroup | int:
    """A group of some global ranks, by default all. Its members must make their groups in the same order."""
    world = default_group()
    chosen = list(world._ranks if ranks is None else map(as_int, ranks))
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"ranks list must not contain duplicate entries, got {chosen}")
    if outside := [rank for rank in chosen if not 0 <= rank < world.size()]:
        raise ValueError(f"Rank {outside[0]} is out of range. Valid ranks are 0 to {world.size() - 1}")
    name = checked_backend(backend or world._backend)
    if world.rank() not in chosen:
        return GroupMember.NON_GROUP_MEMBER
    return ProcessGroup(sorted(chosen) if sort_ranks else chosen, name, world._timeout if timeout is None else timeout)


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[Group, list[ProcessGroup | int]]:
    """A group of each list of ranks, no two of which may overlap: this rank's own, or None, and then them all."""
    listed = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"subgroups must name some ranks, and none of them twice, but got {ranks_per_subgroup_list}")
    groups = [new_group(ranks, timeout, backend) for ranks in ranks_per_subgroup_list]
    return next((each for each in groups if isinstance(each, ProcessGroup)), None), groups


def new_subgroups(
    group_size: int | None = None,
    group: Group = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    group_desc: str | None = None,
) -> tuple[Group, list[ProcessGroup | int]]:
    """`new_subgroups_by_enumeration` of a group's ranks in runs of one size, by default the number of GPUs here."""
    ranks, size = own_group(group)._ranks, DeviceType("cuda").device_count() if group_size is None else group_size
    if size <= 0 or len(ranks) % size:
        raise ValueError(
            f"The world size ({len(ranks)}) must be divisible by a positive group_size, but that is {size}"
        )
    return new_subgroups_by_enumeration([ranks[i : i + size] for i in range(0, len(ranks), size)], timeout, backend)


def get_rank(group: Group = None) -> int:
    """This process's position in a group; -1 if it is outside."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else own_group(group).rank()


def get_world_size(group: Group = None) -> int:
    """How many ranks a group has; -1 if this process is outside it."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else own_group(group).size()


def get_backend(group: Group = None) -> Backend:
    """The name under which the group's transport was asked for."""
    return own_group(group)._backend


def get_process_group_ranks(group: Group) -> list[int]:
    """The global ranks of a group's members, in order."""
    return list(own_group(group)._ranks)


def get_group_rank(group: Group, global_rank: int) -> int:
    """The position of a global rank in a group."""
    return own_group(group)._position(global_rank, None)


def get_global_rank(group: Group, group_rank: int) -> int:
    """The global rank at a position in a group."""
    members = own_group(group)
    return members._ranks[members._position(None, group_rank)]


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's position among the ranks of its machine, from LOCAL_RANK."""
    if (rank := os.environ.get("LOCAL_RANK", fallback_rank)) is None:
        raise RuntimeError("LOCAL_RANK is not in the environment. Start the job with torchrun, or pass fallback_rank.")
    return int(rank)
