"""Where editors import some of the top-level functions from, and `Tensor` and `F` as well."""

import rushlight as _torch
from rushlight import Tensor
from rushlight.nn import functional as F

__all__ = ["F", "Tensor"]

_NAMES = """atleast_1d atleast_2d atleast_3d block_diag broadcast_shapes broadcast_tensors cartesian_prod cdist
chain_matmul einsum istft lu meshgrid norm pca_lowrank split stft svd_lowrank tensordot unique unique_consecutive
unravel_index""".split()

globals().update({name: getattr(_torch, name) for name in _NAMES})
__all__ += _NAMES
