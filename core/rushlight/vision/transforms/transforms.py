"""Another path to the transforms, which many programs import and torchvision's pickles name."""

import typing as _typing

from rushlight.vision.transforms import *  # noqa: F403

if not _typing.TYPE_CHECKING:
    from rushlight.vision.transforms import __all__  # noqa: F401
