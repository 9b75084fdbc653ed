"""The kernels that fuse further work into a matrix product, as functions on arrays."""

from rushlight_numpy._arrays import Functions

FUNCTIONS: Functions = {"addmm": lambda a, b, addend: a @ b + addend}
