"""Image models, data sets, files and transforms, with the module paths of torchvision."""

import typing as _typing

from rushlight._base.extras import extra as _extra

_extra("PIL.Image", "vision")

if _typing.TYPE_CHECKING:
    from rushlight.vision import datasets as datasets
    from rushlight.vision import io as io
    from rushlight.vision import models as models
    from rushlight.vision import ops as ops
    from rushlight.vision import transforms as transforms
    from rushlight.vision import tv_tensors as tv_tensors
    from rushlight.vision import utils as utils

__all__: list[str] = []


def get_image_backend() -> str:
    """What opens image files, which loaders ask."""
    return "PIL"
