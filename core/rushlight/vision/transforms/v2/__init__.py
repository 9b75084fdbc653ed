"""Transforms of whole samples: the images in nested tuples, lists and dicts change alike, and labels pass through."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.transforms.functional import InterpolationMode as InterpolationMode
from rushlight.vision.transforms.v2._augmenting import *
from rushlight.vision.transforms.v2._combining import *
from rushlight.vision.transforms.v2._conversion import *
from rushlight.vision.transforms.v2._degrading import *
from rushlight.vision.transforms.v2._mixing import *
from rushlight.vision.transforms.v2._samples import *
from rushlight.vision.transforms.v2._sizing import *
from rushlight.vision.transforms.v2._steps import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
