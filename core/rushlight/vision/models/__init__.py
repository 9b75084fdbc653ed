"""Image classifiers, with torchvision's layers and parameter names, so that its published weights load."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.vision.models._api import *
from rushlight.vision.models.alexnet import *
from rushlight.vision.models.convnext import *
from rushlight.vision.models.densenet import *
from rushlight.vision.models.efficientnet import *
from rushlight.vision.models.mobilenet import *
from rushlight.vision.models.resnet import *
from rushlight.vision.models.squeezenet import *
from rushlight.vision.models.vgg import *
from rushlight.vision.models.vision_transformer import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())
