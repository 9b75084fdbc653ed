"""Transforms of whole samples: the images in nested tuples, lists and dicts change alike, and labels pass through."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight._base.exports import lazy_members as _lazy_members
from rushlight.vision.transforms._step import LEFT_OUT as _LEFT_OUT
from rushlight.vision.transforms.functional import InterpolationMode as InterpolationMode
from rushlight.vision.transforms.v2._combining import *
from rushlight.vision.transforms.v2._conversion import *
from rushlight.vision.transforms.v2._samples import Transform as Transform
from rushlight.vision.transforms.v2._steps import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
    __getattr__ = _lazy_members(
        __name__,
        f"""{_LEFT_OUT} ClampBoundingBoxes ConvertBoundingBoxFormat CutMix GaussianNoise JPEG MixUp RGB
        RandomChannelPermutation RandomIoUCrop RandomPhotometricDistort RandomResize RandomShortestSize RandomZoomOut
        SanitizeBoundingBoxes ScaleJitter""",
    )
