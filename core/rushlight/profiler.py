"""The profiler is left out, but for its labels."""

from rushlight._compat.left_out import members_of
from rushlight.autograd.profiler import record_function

__all__ = ["record_function"]

__getattr__ = members_of(__name__)
