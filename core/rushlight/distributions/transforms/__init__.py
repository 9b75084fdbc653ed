"""Functions of random values, with what a change of variables needs: the inverse and the Jacobian."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from rushlight._base import exports
from rushlight.distributions.transforms._compound import *
from rushlight.distributions.transforms._elementwise import *
from rushlight.distributions.transforms._shaped import *
from rushlight.distributions.transforms._transform import *
from rushlight.distributions.transforms._transform import _InverseTransform as _InverseTransform

if not TYPE_CHECKING:
    __all__ = exports.gathered_names(globals())
