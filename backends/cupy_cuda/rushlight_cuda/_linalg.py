"""Plans factorisations and solvers: cuSOLVER takes one matrix after another, in temporaries, and is never waited for.

A launch's arguments are named after the kernel's operands, and each is a (storage, offset) pair.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.plugin import Call, Launch, Spec, int32
from rushlight_cuda._elementwise import copy_rows
from rushlight_cuda._geometry import Shape
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._matrices import FLAGS, Packed, Part, flags_of, load, store
from rushlight_cuda._memory import Storage
from rushlight_cuda._packing import INT_LIMIT, Row, core_size, rows_of, scalar_row

MANY, SMALL = 64, 32
"""More than so many matrices, with no more than so many rows and columns, are left to the host: for a GPU they would be
as many launches, each with next to nothing to do."""

Pair = tuple[Any, int]
_UNFLAGGED = 0, 0


class _Batch:
    """What every plan here starts from: the call's first input `a`, a batch of m x n matrices."""

    def __init__(self, gpu: Gpu, call: Call, a: Spec) -> None:
        self.gpu, self.call, self.a, self.dtype, self.solver = gpu, call, a, call.dtype, gpu.solver
        self.shape: Shape = a.shape[:-2]
        self.m, self.n = a.shape[-2:]
        self.positions = range(math.prod(self.shape))
        self.flags = flags_of(self.shape)
        count = (FLAGS * len(self.positions),)
        self._clear = copy_rows(gpu, count, Row("", int32, int32, (1,)), scalar_row("", int32, count))

    def packed(self, rows: int, columns: int = 1) -> Packed:
        return Packed(self.dtype, self.shape, rows, columns)

    def new_flags(self) -> Storage:
        flags = self.flags.allocate(self.gpu)
        self._clear(flags, 0, 0, 0)
        return flags

    def loader(self, into: Packed, position: int = 0, part: Part = "all", **options: bool) -> Callable[..., Storage]:
        """A function of an input, and of flags if it is screened, which gives a new temporary."""
        launch = load(self.gpu, into, self.call.inputs[position], part, **options)

        def loaded(source: Pair, flags: Storage | int = 0) -> Storage:
            storage = into.allocate(self.gpu)
            launch(storage, 0, *source, flags, 0)
            return storage

        return loaded

    def summary(self, function: str, outputs: slice, n: int, *temporaries: Row) -> Launch:
        """A launch of the outputs, the temporaries and the flags, for a function of summarise.cu."""
        rows = [*rows_of(self.call)[1][outputs], *temporaries, self.flags.row("flags")]
        macros = {"OPERATION": function}
        return self.gpu.for_each_place("summarise", self.shape, rows, length=n + 1, settings={"n": n}, macros=macros)


def _eliminator(batch: _Batch) -> tuple[Packed, Packed, Callable[[Pair], tuple[Storage, Storage, Storage]]]:
    """The layouts of the LU factors and their pivots, and a function of `a` that gives those and the flags."""
    m, n = batch.m, batch.n
    factors, pivots = batch.packed(m, n), Packed(int32, batch.shape, min(m, n))
    loaded = batch.loader(factors)

    def eliminate(a: Pair) -> tuple[Storage, Storage, Storage]:
        lu, rows, flags = loaded(a), pivots.allocate(batch.gpu), batch.new_flags()
        for at in batch.positions:
            batch.solver.getrf(batch.dtype, m, n, factors.at(lu, at), pivots.at(rows, at), batch.flags.at(flags, at))
        return lu, rows, flags

    return factors, pivots, eliminate


def _lu(batch: _Batch) -> Launch:
    factors, pivots, eliminate = _eliminator(batch)
    deliver = store(batch.gpu, batch.call.outputs[0], factors)
    summarise = batch.summary("swaps_", slice(1, 3), pivots.rows, pivots.row("pivots"))

    def launch(lu: Pair, swaps: Pair, info: Pair, a: Pair) -> None:
        packed, rows, flags = eliminate(a)
        deliver(*lu, packed, 0, *_UNFLAGGED)
        summarise(*swaps, *info, rows, 0, flags, 0)

    return launch


def _determinant(batch: _Batch) -> Launch:
    (factors, pivots, eliminate), call = _eliminator(batch), batch.call
    temporaries = factors.row("diagonal", batch.n + 1), pivots.row("pivots")
    summarise = batch.summary(f"{call.kernel.name}_", slice(len(call.outputs)), batch.n, *temporaries)

    def launch(*operands: Pair) -> None:
        packed, rows, flags = eliminate(operands[-1])
        summarise(*sum(operands[:-1], ()), packed, 0, rows, 0, flags, 0)

    return launch


def _solve(batch: _Batch) -> Launch:
    (factors, pivots, eliminate), n, k = _eliminator(batch), batch.n, core_size(batch.call, "k")
    sides = batch.packed(n, k)
    loaded, deliver = batch.loader(sides, 1), store(batch.gpu, batch.call.outputs[0], sides, spoiled=True)
    summarise = batch.summary("info_", slice(1, 2), 1)

    def launch(x: Pair, info: Pair, a: Pair, b: Pair) -> None:
        (lu, rows, flags), solution, unread = eliminate(a), loaded(b), batch.gpu.memory.allocate(int32, 1)
        for at in batch.positions:
            addresses = factors.at(lu, at), pivots.at(rows, at), sides.at(solution, at), unread.address
            batch.solver.getrs(batch.dtype, n, k, *addresses)
        deliver(*x, solution, 0, flags, 0)
        summarise(*info, flags, 0)

    return launch


def _solve_triangular(batch: _Batch) -> Launch:
    n, k, attributes, blas = batch.n, core_size(batch.call, "k"), batch.call.attributes, batch.gpu.blas
    triangles, sides = batch.packed(n, n), batch.packed(n, k)
    load_a, load_b = batch.loader(triangles, 0, "upper" if attributes["upper"] else "lower"), batch.loader(sides, 1)
    deliver = store(batch.gpu, batch.call.outputs[0], sides)

    def launch(x: Pair, a: Pair, b: Pair) -> None:
        triangle, solution = load_a(a), load_b(b)
        for at in batch.positions:
            blas.trsm(batch.dtype, n, k, triangles.at(triangle, at), sides.at(solution, at), **attributes)
        deliver(*x, solution, 0, *_UNFLAGGED)

    return launch


def _cholesky(batch: _Batch) -> Launch:
    n, factors = batch.n, batch.packed(batch.n, batch.n)
    loaded, deliver = batch.loader(factors, 0, "lower"), store(batch.gpu, batch.call.outputs[0], factors, "lower")
    summarise = batch.summary("first_bad_block_", slice(1, 2), n, factors.row("diagonal", n + 1))

    def launch(lower: Pair, info: Pair, a: Pair) -> None:
        packed, flags = loaded(a), batch.new_flags()
        for at in batch.positions:
            batch.solver.potrf(batch.dtype, n, factors.at(packed, at), batch.flags.at(flags, at))
        deliver(*lower, packed, 0, *_UNFLAGGED)
        summarise(*info, packed, 0, flags, 0)

    return launch


def _householder(batch: _Batch) -> Launch:
    """`geqrf`; and `qr`, which goes on to multiply the reflectors out where they lie."""
    gpu, dtype, m, n, (first, second) = batch.gpu, batch.dtype, batch.m, batch.n, batch.call.outputs
    p = batch.call.attributes.get("p")
    reflectors, scales = batch.packed(m, max(n, p or 0)), batch.packed(min(m, n))
    loaded, deliver_first = batch.loader(reflectors), store(gpu, first, reflectors)
    deliver_second = store(gpu, second, reflectors, "upper") if p else store(gpu, second, scales)

    def launch(q_or_packed: Pair, r_or_tau: Pair, a: Pair) -> None:
        packed, tau, unread = loaded(a), scales.allocate(gpu), gpu.memory.allocate(int32, 1)
        problems = [(reflectors.at(packed, at), scales.at(tau, at), unread.address) for at in batch.positions]
        for addresses in problems:
            batch.solver.geqrf(dtype, m, n, *addresses)
        deliver_second(*r_or_tau, packed if p else tau, 0, *_UNFLAGGED)
        if p:
            for addresses in problems:
                batch.solver.orgqr(dtype, m, p, min(m, n), *addresses)
        deliver_first(*q_or_packed, packed, 0, *_UNFLAGGED)

    return launch


def _hermitian(batch: _Batch) -> Launch:
    gpu, n, outputs, upper = batch.gpu, batch.n, batch.call.outputs, batch.call.attributes["upper"]
    matrices, values = batch.packed(n, n), Packed(outputs[0].dtype, batch.shape, n)
    loaded = batch.loader(matrices, 0, "upper" if upper else "lower", screened=True)
    deliveries = [store(gpu, out, each, spoiled=True) for out, each in zip(outputs, (values, matrices), strict=False)]

    def launch(*operands: Pair) -> None:
        flags = batch.new_flags()
        vectors, found = loaded(operands[-1], flags), values.allocate(gpu)
        for at in batch.positions:
            addresses = matrices.at(vectors, at), values.at(found, at), batch.flags.at(flags, at)
            batch.solver.syevd(batch.dtype, n, *addresses, upper=upper, vectors=len(outputs) > 1)
        for deliver, out, result in zip(deliveries, operands, (found, vectors), strict=False):
            deliver(*out, result, 0, flags, 0)

    return launch


def _singular(batch: _Batch) -> Launch:
    """cuSOLVER wants a tall matrix. Of a wide one's transpose, the factors are its own, transposed and exchanged."""
    gpu, outputs, attributes, wide = batch.gpu, batch.call.outputs, batch.call.attributes, batch.m < batch.n
    m, n = max(batch.m, batch.n), min(batch.m, batch.n)
    columns = attributes.get("q" if wide else "p", 0)
    job = "N" if not columns else "S" if columns == n else "A"
    matrices, values = batch.packed(m, n), Packed(outputs[len(outputs) // 2].dtype, batch.shape, n)
    left, right = (batch.packed(m, columns), batch.packed(n, n)) if columns else (batch.packed(1),) * 2
    loaded = batch.loader(matrices, transposed=wide, screened=True)
    sources = [values] if not columns else [right, values, left] if wide else [left, values, right]
    deliveries = [
        store(gpu, out, each, transposed=wide and each is not values, spoiled=True)
        for out, each in zip(outputs, sources, strict=True)
    ]

    def launch(*operands: Pair) -> None:
        flags = batch.new_flags()
        a, s, u, vh = loaded(operands[-1], flags), values.allocate(gpu), left.allocate(gpu), right.allocate(gpu)
        for at in batch.positions:
            addresses = matrices.at(a, at), values.at(s, at), left.at(u, at), right.at(vh, at)
            batch.solver.gesvd(batch.dtype, job, m, n, *addresses, batch.flags.at(flags, at))
        results = [s] if not columns else [vh, s, u] if wide else [u, s, vh]
        for deliver, out, result in zip(deliveries, operands, results, strict=False):
            deliver(*out, result, 0, flags, 0)

    return launch


def _planner(plan: Callable[[_Batch], Launch]) -> Planner:
    def planner(gpu: Gpu, call: Call) -> Launch | None:
        a = call.inputs[0]
        assert isinstance(a, Spec)
        rank = len(a.shape) - 2
        cores = [each.shape[rank:] for each in call.outputs + call.inputs if isinstance(each, Spec)]
        if max(map(math.prod, cores)) >= INT_LIMIT:
            return None
        if math.prod(a.shape[:rank]) > MANY and max(size for core in cores for size in core) <= SMALL:
            return None
        launch = plan(_Batch(gpu, call, a))
        return lambda *given: launch(*zip(given[::2], given[1::2], strict=True))

    return planner


def _swap_order(gpu: Gpu, call: Call) -> Launch:
    m, settings = core_size(call, "m"), {"m": core_size(call, "m"), "k": core_size(call, "k")}
    return gpu.for_each_place("swap_order", *rows_of(call), length=m, settings=settings)


PLANNERS: dict[str, Planner] = {
    "lu": _planner(_lu),
    "solve": _planner(_solve),
    "solve_triangular": _planner(_solve_triangular),
    "cholesky": _planner(_cholesky),
    "swap_order": _swap_order,
    **dict.fromkeys(["det", "slogdet"], _planner(_determinant)),
    **dict.fromkeys(["qr", "geqrf"], _planner(_householder)),
    **dict.fromkeys(["eigh", "eigvalsh"], _planner(_hermitian)),
    **dict.fromkeys(["svd", "svdvals"], _planner(_singular)),
}
