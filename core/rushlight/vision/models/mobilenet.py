"""Both MobileNets under one name."""

# ruff: noqa: F403
from rushlight.vision.models.mobilenetv2 import *
from rushlight.vision.models.mobilenetv3 import *
