"""Plans matrix products, which are cuBLAS's wherever it can take them."""

from __future__ import annotations

from typing import Any, NamedTuple

from rushlight.plugin import INTEGERS, Call, DType, Launch, Spec, bfloat16, float32
from rushlight_cuda._elementwise import copy_rows
from rushlight_cuda._geometry import Dim, coalesce, row_major
from rushlight_cuda._gpu import Gpu, Planner, Unsupported
from rushlight_cuda._packing import INT_LIMIT, Row, core_size, rows_of
from rushlight_cuda._passes import Passes

_BFLOAT16_GENERATION = 8  # the first compute capability for which cuBLAS has it


class Matrix(NamedTuple):
    """A batch of matrices in cuBLAS's terms: columns are contiguous, or if it is `transposed`, rows."""

    transposed: bool
    leading: int
    """From one of those to the next."""
    stride: int
    """From one matrix to the next."""


class Gemm(NamedTuple):
    """c = a @ b, for a batch of m x k and k x n matrices. c is never transposed."""

    dtype: DType
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix
    result: DType
    """That of c: the `dtype` of a and b, or float32 if that is a half type."""


def as_matrix(rows: int, columns: int, row_stride: int, column_stride: int, stride: int) -> Matrix | None:
    """A layout as cuBLAS takes it, if it does."""
    if (rows == 1 or row_stride == 1) and (columns == 1 or column_stride >= rows):
        return Matrix(False, rows if columns == 1 else column_stride, stride)
    if (columns == 1 or column_stride == 1) and (rows == 1 or row_stride >= columns):
        return Matrix(True, columns if rows == 1 else row_stride, stride)
    return None


def as_gemm(out: Spec, a: Spec, b: Spec) -> tuple[Gemm, bool] | None:
    """A product as one call of cuBLAS, and whether that has a and b exchanged, as in out.T = b.T @ a.T."""
    dims = coalesce(out.shape[:-2], [spec.strides[:-2] for spec in (out, a, b)])
    if len(dims) > 1:
        return None
    batch, strides = dims[0] if dims else Dim(1, (0, 0, 0))
    for exchanged in (True, False):
        rows, columns = (-1, -2) if exchanged else (-2, -1)
        result, left, right = (
            as_matrix(spec.shape[rows], spec.shape[columns], spec.strides[rows], spec.strides[columns], stride)
            for spec, stride in zip((out, a, b), strides, strict=True)
        )
        if result and left and right and not result.transposed:
            sizes = out.shape[rows], out.shape[columns], a.shape[-1], batch
            # cuBLAS leaves a batch undefined whose results interleave.
            apart = batch == 1 or result.stride >= result.leading * (sizes[1] - 1) + sizes[0]
            if apart and max(*sizes, result.leading, left.leading, right.leading) < INT_LIMIT:
                factors = (right, left) if exchanged else (left, right)
                return Gemm(a.dtype, *sizes, *factors, result, out.dtype), exchanged
    return None


def _with_cublas(gpu: Gpu, out: Spec, a: Spec, b: Spec, *, accumulate: bool = False) -> Launch | None:
    if out.dtype in INTEGERS or (a.dtype is bfloat16 and gpu.driver.properties.major < _BFLOAT16_GENERATION):
        return None
    if (found := as_gemm(out, a, b)) is None:
        return None
    multiply = gpu.blas.gemm(found[0], accumulate=accumulate)
    positions = [(at, (a if at else out).dtype.itemsize) for at in ((4, 2, 0) if found[1] else (2, 4, 0))]

    def launch(*given: Any) -> None:
        multiply(*[given[at].address + given[at + 1] * size for at, size in positions])

    return launch


def is_walkable(spec: Spec) -> bool:
    """Whether cuBLAS can take a batch of matrices as a factor, beside others that are contiguous."""
    batch, (rows, columns), (row_stride, column_stride) = spec.shape[:-2], spec.shape[-2:], spec.strides[-2:]
    dims = coalesce(batch, [row_major(batch), spec.strides[:-2]])
    return len(dims) <= 1 and as_matrix(rows, columns, row_stride, column_stride, 0) is not None


def add_product(passes: Passes, out: str, a: str, b: str, dims: str) -> None:
    """Add a pass that multiplies matrices. `dims` are the rows of a, what is summed over, and the columns of b."""
    m, k, n = dims.split()
    specs = passes.spec(out, f"{m} {n}"), passes.spec(a, f"{m} {k}"), passes.spec(b, f"{k} {n}")
    if (launch := _with_cublas(passes.gpu, *specs)) is None:
        raise Unsupported
    passes.add(launch, [out, a, b])


def _matrices(call: Call) -> list[Spec]:
    """The result and its two factors."""
    return [each for each in (*call.outputs, *call.inputs[:2]) if isinstance(each, Spec)]


def _of_halves(gpu: Gpu, out: Spec, a: Spec, b: Spec) -> Launch | None:
    """A product in float32. It packs a factor that cuBLAS cannot walk, which the frontend would widen first."""
    packed_a, packed_b = (Spec(each.device, each.dtype, each.shape, row_major(each.shape)) for each in (a, b))
    forms = (a, b), (a, packed_b), (packed_a, b), (packed_a, packed_b)
    factors = next((form for form in forms if as_gemm(out, *form)), None)
    if factors is None or (multiply := _with_cublas(gpu, out, *factors)) is None:
        return None
    copies = [
        (at, new, copy_rows(gpu, new.shape, *(Row("", new.dtype, new.dtype, each.strides) for each in (new, old))))
        for at, new, old in zip((2, 4), factors, (a, b), strict=True)
        if new is not old
    ]

    def launch(*given: Any) -> None:
        operands = list(given)
        for at, spec, copy in copies:
            operands[at : at + 2] = gpu.memory.allocate(spec.dtype, spec.numel), 0
            copy(*operands[at : at + 2], *given[at : at + 2])
        multiply(*operands)

    return launch


def _matmul(gpu: Gpu, call: Call) -> Launch | None:
    _, left, right = matrices = _matrices(call)
    if call.dtype is float32 and left.dtype is right.dtype and left.dtype in gpu.fast_halves:
        return _of_halves(gpu, *matrices)
    if call.uniform and (launch := _with_cublas(gpu, *matrices)):
        return launch
    # Floating point is better off with a plainer form for cuBLAS, if there is one.
    if call.dtype not in INTEGERS and not (call.uniform and call.contiguous and call.dtype.itemsize >= 4):
        return None
    (batch, (out, a, b)), k = rows_of(call), core_size(call, "k")
    rows = [
        out._replace(strides=(*out.strides, out.step), step=0),
        a._replace(strides=(*a.strides, 0)),
        b._replace(strides=(*b.strides[:-1], 0, b.step), step=b.strides[-1]),
    ]
    return gpu.for_each_place("matmul", (*batch, *call.outputs[0].shape[-2:]), rows, length=k, settings={"k": k})


def _addmm(gpu: Gpu, call: Call) -> Launch | None:
    (out, a, b), addend = _matrices(call), call.inputs[2]
    if not (isinstance(addend, Spec) and a.dtype is b.dtype is call.dtype):
        return None
    if (multiply := _with_cublas(gpu, out, a, b, accumulate=True)) is None:
        return None
    fill = copy_rows(gpu, out.shape, *(Row("", spec.dtype, out.dtype, spec.strides) for spec in (out, addend)))

    def launch(*given: Any) -> None:
        fill(*given[:2], *given[6:])
        multiply(*given)

    return launch


PLANNERS: dict[str, Planner] = {"matmul": _matmul, "addmm": _addmm}
