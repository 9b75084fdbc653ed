"""The kernels that fuse further work into a matrix product."""

from rushlight._dispatch.decompositions.value import Value, decomposition
from rushlight._dispatch.running import write


@decomposition
def _addmm(a: Value, b: Value, addend: Value, *, into: Value) -> None:
    write("matmul", into, a, b)
    write("add", into, into, addend)
