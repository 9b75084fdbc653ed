"""Kernels that fuse further work into a matrix product."""

from rushlight._base.dtypes import COMPLEXES, FLOATS, INTEGERS
from rushlight.plugin._kernel import Kernel

KERNELS = (
    Kernel(
        "addmm",
        "a: T[m,k], b: T[k,n], addend: T[m,n] -> out: T[m,n]",
        INTEGERS | FLOATS | COMPLEXES,
        "matmul(a, b) + addend, where the addend is one more term of each sum. It often has stride 0, in its rows as "
        "the bias of a linear layer does, or in its columns.",
        ulps=1,
        bound="steps",
    ),
)
