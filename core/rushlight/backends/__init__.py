"""PyTorch's switches for the libraries that it is built on. Programs set and probe them on every machine.

Each is a permission, to be less exact or less repeatable in return for speed, and none is needed here.
"""

import typing as _typing

if _typing.TYPE_CHECKING:
    from rushlight.backends import cpu as cpu
    from rushlight.backends import cuda as cuda
    from rushlight.backends import cudnn as cudnn
    from rushlight.backends import mkl as mkl
    from rushlight.backends import mkldnn as mkldnn
    from rushlight.backends import mps as mps
    from rushlight.backends import openmp as openmp

__all__: list[str] = []
