"""Plans stable sorts: short runs are sorted in shared memory, and then merged in pairs, as far as they are wanted."""

from __future__ import annotations

import math
from typing import Any

from rushlight.plugin import Call, Launch, int32, int64
from rushlight_cuda._geometry import Shape, coalesce, divide_up, power_of_two, row_major
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import Row, core_size, rows_of, scalar_row

_TILE = 1024  # a key and a position have up to 16 bytes, and a block has 48 KiB of shared memory


def sort_rows(gpu: Gpu, batch: Shape, out: Row, x: Row, n: int, k: int, *, descending: bool = False) -> Launch:
    """Finds the positions of the first k elements, in order, of each row of n."""
    key, position = int64 if x.role.itemsize == 8 else int32, int64 if n >= 2**31 else int32
    places, length = math.prod(batch), min(_TILE, power_of_two(n))
    keys, positions = (
        Row("keys", key, key, row_major(batch, n), 1),
        Row("out", position, position, row_major(batch, n), 1),
    )
    final = [out, scalar_row("keys", key, batch)]

    rows = [*(final if n <= length else [positions, keys]), x]
    sort = gpu.kernel(
        "sort_runs",
        coalesce(batch, [row.strides for row in rows]),
        rows,
        blocks=divide_up(places * divide_up(n, length), _TILE // length),
        length=n,
        settings={"n": n, "k": k, "length": length, "descending": descending},
        macros={"TILE": _TILE},
    )
    if n <= length:
        return lambda result, offset, *source: sort(result, offset, 0, 0, *source)

    merges, old = [], [positions._replace(name="old_positions"), keys._replace(name="old_keys")]
    while length < n:
        rows = [*(final if n <= 2 * length else [positions, keys]), *old]
        slots = n // length * min(k, length) + min(k, n % length)
        settings = {"n": n, "k": k, "length": length, "slots": slots}
        merges.append(gpu.for_each_place("merge_runs", batch, rows, length=n, settings=settings, threads=slots))
        length *= 2

    def scratch() -> tuple[Any, ...]:
        return gpu.memory.allocate(position, places * n), 0, gpu.memory.allocate(key, places * n), 0

    def launch(*given: Any) -> None:
        runs = scratch()
        sort(*runs, *given[2:])
        for merge in merges[:-1]:
            longer = scratch()
            merge(*longer, *runs)
            runs = longer
        merges[-1](*given[:2], 0, 0, *runs)

    return launch


def _sort(gpu: Gpu, call: Call) -> Launch:
    (batch, (out, x)), n = rows_of(call), core_size(call, "n")
    return sort_rows(
        gpu, batch, out, x, n, call.attributes.get("k", n), descending=call.attributes.get("largest", False)
    )


PLANNERS: dict[str, Planner] = {"argsort": _sort, "topk": _sort}
