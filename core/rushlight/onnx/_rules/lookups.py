"""Reading and writing at indices.

Along each axis of the batch, the table moves, the index moves, or both do. That decides among ONNX's operators.
"""

from __future__ import annotations

from typing import Any

from rushlight._base.dtypes import REALS
from rushlight.onnx._graph import Value
from rushlight.onnx._rules.registry import Port, rule
from rushlight.onnx._sizes import product
from rushlight.onnx._views import addresses, expand, reshape, where


def _flat_places(table: Port, index: Port) -> Value:
    """Where the chosen elements lie in the table's buffer, in a shape that broadcasts to the batch."""
    chosen, layout = index.compact(), table.layout
    starts = addresses(table.graph, layout.chosen(range(len(layout.shape) - 1)))
    return starts + where(chosen < 0, chosen + layout.shape[-1], chosen) * layout.strides[-1]


def _as_rows(operand: Port, batch: Port, rows: list[int], others: list[int]) -> Value:
    """An operand over some axes of the batch, and then over others as one."""
    shape = [batch.shape[axis] for axis in rows + others]
    value = expand(operand.chosen(rows + others).read() if operand.shape else operand.read(), shape)
    return reshape(value, (*shape[: len(rows)], product(shape[len(rows) :])))


@rule("take", narrow=REALS)
def _take(out: Port, source: Port, index: Port, *, wrap: bool) -> None:
    last = len(out.shape)
    rows, picks = [axis for axis in source.layout.moving if axis != last], index.layout.moving
    if not source.layout.is_disjoint:
        places = _flat_places(source, index)
        out.write(source.memory.flat().apply("Gather", places, shape=places.shape))
        return
    if set(rows).isdisjoint(picks):
        before = [axis for axis in rows if axis < min(picks, default=last)]
        order = before + picks + rows[len(before) :]
        table, shape = source.chosen([*before, last, *rows[len(before) :]]).read(), out.chosen(order).shape
        result = table.apply("Gather", index.chosen(picks).read(), shape=shape, axis=len(before))
    else:
        others = [axis for axis in picks if axis not in rows]
        order, places = rows + others, _as_rows(index, out, rows, others)
        result = source.chosen([*rows, last]).read().apply("GatherElements", places, shape=places.shape, axis=len(rows))
    order += [axis for axis in range(last) if axis not in order]
    moving = len(set(rows + picks))
    out.chosen(order).write(reshape(result, out.chosen(order[:moving]).shape + (1,) * (last - moving)))


def _scatter(target: Port, index: Port, value: Port, **options: Any) -> None:
    last = len(target.shape) - 1
    rows = [axis for axis in target.layout.moving if axis != last]
    others = [axis for axis in range(last) if axis not in rows]
    if target.layout.is_disjoint and (last in target.layout.moving or target.shape[last] == 1):
        table = target.chosen([*rows, last])
        places, updates = (_as_rows(each, target, rows, others) for each in (index, value))
        table.write(table.read().apply("ScatterElements", places, updates, axis=len(rows), **options))
        return
    updates = _as_rows(value, target, [], list(range(last)))
    places = reshape(expand(_flat_places(target, index), target.shape[:-1]), updates.shape)
    target.memory.write_flat(
        target.memory.flat().to(updates.dtype).apply("ScatterElements", places, updates, **options)
    )


@rule("put")
def _put(target: Port, index: Port, value: Port, *, wrap: bool, accumulate: bool) -> None:
    _scatter(target, index, value, **{"reduction": "add"} if accumulate else {})


@rule("put_extreme")
def _put_extreme(target: Port, index: Port, value: Port, *, wrap: bool, largest: bool) -> None:
    _scatter(target, index, value, reduction="max" if largest else "min")
