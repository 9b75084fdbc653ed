"""The profiler is left out, but for its labels."""

from rushlight.autograd.profiler import record_function

__all__ = ["record_function"]
