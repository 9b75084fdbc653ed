"""The transforms as functions, which draw no random numbers. An image is a PIL image or a `(..., C, H, W)` tensor."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.transforms.functional._colour import *
from rushlight.vision.transforms.functional._conversion import *
from rushlight.vision.transforms.functional._framing import *
from rushlight.vision.transforms.functional._resampling import *
from rushlight.vision.transforms.functional._tones import *
from rushlight.vision.transforms.functional._warping import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
