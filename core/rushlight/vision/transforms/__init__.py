"""Callable steps that prepare and augment images. A seed gives the random choices that it gives in torchvision."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.transforms._colour import *
from rushlight.vision.transforms._combining import *
from rushlight.vision.transforms._conversion import *
from rushlight.vision.transforms._geometry import *
from rushlight.vision.transforms._warping import *
from rushlight.vision.transforms.autoaugment import *
from rushlight.vision.transforms.functional import InterpolationMode as InterpolationMode

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
