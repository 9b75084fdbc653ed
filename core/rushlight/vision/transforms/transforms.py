"""Another path to the transforms, which many programs import and torchvision's pickles name."""

from rushlight.vision.transforms import *  # noqa: F403
from rushlight.vision.transforms import __all__ as __all__
