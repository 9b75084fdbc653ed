"""Neural networks: modules, the functions that they compute, and ways to initialise them."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.nn import attention as attention
from rushlight.nn import functional as functional
from rushlight.nn import init as init
from rushlight.nn import parallel as parallel
from rushlight.nn import utils as utils
from rushlight.nn.modules import *
from rushlight.nn.parallel import DataParallel as DataParallel
from rushlight.nn.parameter import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
