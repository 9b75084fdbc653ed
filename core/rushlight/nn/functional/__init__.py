"""The layers and losses as functions, one private module per family. Each lists its functions in its own `__all__`."""

# ruff: noqa: F403
import typing as _typing

from rushlight._base.exports import gathered_names as _gathered_names
from rushlight.nn.functional._activation import *
from rushlight.nn.functional._adaptive_pooling import *
from rushlight.nn.functional._attention import *
from rushlight.nn.functional._categories import *
from rushlight.nn.functional._classification import *
from rushlight.nn.functional._convolution import *
from rushlight.nn.functional._ctc import *
from rushlight.nn.functional._distance import *
from rushlight.nn.functional._dropout import *
from rushlight.nn.functional._embedding import *
from rushlight.nn.functional._grids import *
from rushlight.nn.functional._grouped import *
from rushlight.nn.functional._interpolation import *
from rushlight.nn.functional._linear import *
from rushlight.nn.functional._margins import *
from rushlight.nn.functional._multi_head import *
from rushlight.nn.functional._normalization import *
from rushlight.nn.functional._padding import *
from rushlight.nn.functional._patches import *
from rushlight.nn.functional._pooling import *
from rushlight.nn.functional._regression import *
from rushlight.nn.functional._shuffles import *

if not _typing.TYPE_CHECKING:
    __all__ = _gathered_names(globals())

from rushlight._tensor import Tensor as Tensor
