"""Communication between the processes of an MPI job. mpi4py is imported by `init_process_group`, and not before."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight._base.exports import lazy_members as _lazy_members
from rushlight.distributed._backends import *
from rushlight.distributed._collectives import *
from rushlight.distributed._groups import *
from rushlight.distributed._messages import *
from rushlight.distributed._objects import *
from rushlight.distributed._reductions import *
from rushlight.distributed._work import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())

__getattr__ = _lazy_members(
    __name__,
    """DeviceMesh DistNetworkError DistStoreError FileStore GradBucket HashStore PrefixStore Store TCPStore
    all_gather_coalesced all_reduce_coalesced breakpoint init_device_mesh new_subgroups new_subgroups_by_enumeration
    rendezvous shrink_group split_group""",
)
