"""The building blocks of vision models, and functions on bounding boxes."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.ops._box_losses import *
from rushlight.vision.ops.boxes import *
from rushlight.vision.ops.focal_loss import *
from rushlight.vision.ops.misc import *
from rushlight.vision.ops.roi_align import *
from rushlight.vision.ops.stochastic_depth import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
