"""Puts the channels last in the temporaries between layers, where no launch then has to transpose them."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any

from rushlight._base import layout
from rushlight._dispatch.packing import Layer, View, as_layer
from rushlight._dispatch.remapping import Remap
from rushlight._dispatch.tape import Buffer, Entry, Window, offered
from rushlight.plugin._call import Call, Spec

_FEWEST_CHANNELS = 8  # with less, loops along them would be too short

_ALIKE = frozenset({"fused_map", "max_pool", "avg_pool", "group_norm", "batch_norm"})
"""With the elementwise kernels, those that work in either layout, but are best with all of their operands in one."""
_INDIFFERENT = frozenset(
    {"conv", "conv_transpose", "sum", "max", "variance", "layer_norm", "softmax", "addmm", "matmul"}
)


def with_channels_last(tape: Sequence[Entry], wanted: Container[Buffer]) -> list[Entry]:
    """A tape that does the same, to within the tolerances of its kernels."""
    layers = [layer for entry in tape if _kernel(entry) == "conv" and (layer := as_layer(entry)) and _takes(layer)]
    if not layers:
        return list(tape)
    sources, results = {each.x.window.buffer for each in layers}, {each.out.window.buffer for each in layers}
    regions, moved = _Regions(tape, wanted), dict[tuple[Window, Spec], View]()
    for buffer in (view.window.buffer for each in layers for view in (each.x, each.out)):
        region, has_border = regions.around(buffer)
        # A border costs a transposition, which is all that a layer on only one side would be spared.
        if not has_border or not (sources.isdisjoint(region) or results.isdisjoint(region)):
            for each in region:
                moved |= regions.turned(each) or {}
    entries = [_moved(entry, moved) for entry in tape]
    return [each for each in entries if each] if all(entries) else list(tape)


def _kernel(entry: Entry) -> str | None:
    call = entry.native_call
    return call and ("fused_map" if call.kernel.elementwise else call.kernel.name)


def _takes(layer: Layer) -> bool:
    """Whether the backend would, with the channels last."""

    def turned(view: View) -> View:
        shape = view.spec.shape
        *groups, sample, channel, depth, height, width = range(len(shape))
        return view.restrided(shape, layout.strides_in_order(shape, [sample, depth, height, width, *groups, channel]))

    return layer._replace(x=turned(layer.x), out=turned(layer.out)).packed() is not None


def _innermost(spec: Spec) -> int | None:
    steps = [(stride, dim) for dim, (size, stride) in enumerate(zip(spec.shape, spec.strides, strict=True)) if size > 1]
    return min(steps)[1] if steps and all(stride for stride, _ in steps) else None


class _Regions:
    """A region is temporaries that launches tie together, so that all are best turned or none."""

    def __init__(self, tape: Sequence[Entry], wanted: Container[Buffer]) -> None:
        self._wanted = wanted
        self._turned: dict[Buffer, dict[tuple[Window, Spec], View] | None] = {}
        self._seen: set[Buffer] = set()
        self._users: dict[Buffer, list[Entry]] = {}
        for entry in tape:
            for buffer in dict.fromkeys(entry.touched()):
                self._users.setdefault(buffer, []).append(entry)

    def around(self, start: Buffer) -> tuple[list[Buffer], bool]:
        """A region that was not given before, and whether it is tied to an array that must stay as it is."""
        if start in self._seen or not self.turned(start):
            return [], False
        region, has_border = [start], False
        self._seen.add(start)
        for buffer in region:
            for innermost, window, spec in self._ties(buffer):
                if (turned := self.turned(window.buffer)) and _innermost(turned[window, spec].spec) == innermost:
                    if window.buffer not in self._seen:
                        self._seen.add(window.buffer)
                        region.append(window.buffer)
                elif _innermost(spec) not in (None, innermost) and window.buffer.spec.numel * 4 > buffer.spec.numel:
                    has_border = True
        return region, has_border

    def turned(self, buffer: Buffer) -> dict[tuple[Window, Spec], View] | None:
        """What each view of a buffer becomes, if all can follow it."""
        if buffer not in self._turned:
            self._turned[buffer] = self._turn(buffer)
        return self._turned[buffer]

    def _ties(self, buffer: Buffer) -> Iterator[tuple[int | None, Window, Spec]]:
        """The other operands of its launches, each with the dimension that is to be innermost."""
        turned = self.turned(buffer) or {}
        for entry in self._users[buffer]:
            if _kernel(entry) in _ALIKE:
                arrays = list(entry.arrays())
                own = next(turned[each].spec for each in arrays if each in turned)
                for window, spec in arrays:
                    if window.buffer is not buffer and len(spec.shape) == len(own.shape):
                        yield _innermost(own), window, spec

    def _turn(self, buffer: Buffer) -> dict[tuple[Window, Spec], View] | None:
        shape = buffer.spec.shape
        if not buffer.is_temporary or buffer in self._wanted or len(shape) < 3 or not buffer.spec.contiguous:
            return None
        if shape[1] < _FEWEST_CHANNELS or math.prod(shape[2:]) == 1:
            return None
        remap = Remap(shape, buffer.spec.strides, layout.strides_in_order(shape, [0, *range(2, len(shape)), 1]))
        views = {}
        for entry in self._users[buffer]:
            if (kernel := _kernel(entry)) not in _ALIKE and kernel not in _INDIFFERENT:
                return None
            for window, spec in entry.arrays():
                if window.buffer is buffer:
                    found = remap.view(window.shift, spec.shape, spec.strides)
                    if found is None or spec.dtype is not buffer.spec.dtype:
                        return None
                    views[window, spec] = View(Window(buffer, found[0]), spec).restrided(spec.shape, found[1])
        return views


def _moved(entry: Entry, moved: dict[tuple[Window, Spec], View]) -> Entry | None:
    """None if the backend declines the new layouts."""
    if (call := entry.call) is None:
        return entry
    pairs: list[Any] = list(zip(entry.outputs + entry.inputs, call.outputs + call.inputs, strict=True))
    if not any(each in moved for each in pairs):
        return entry
    operands, specs = zip(*(moved.get(each, each) for each in pairs), strict=True)
    count = len(entry.outputs)
    turned = Call(call.kernel, call.dtype, specs[:count], specs[count:], call.attributes, call.fresh)
    return offered(turned, operands[:count], operands[count:])
