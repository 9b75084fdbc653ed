"""Communication between the processes of an MPI job. mpi4py is imported by `init_process_group`, and not before."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.distributed._backends import *
from rushlight.distributed._collectives import *
from rushlight.distributed._errors import *
from rushlight.distributed._groups import *
from rushlight.distributed._messages import *
from rushlight.distributed._objects import *
from rushlight.distributed._reductions import *
from rushlight.distributed._rendezvous import *
from rushlight.distributed._stores.base import *
from rushlight.distributed._stores.file import *
from rushlight.distributed._stores.tcp import *
from rushlight.distributed._work import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
