"""Sees a convolution or a matrix product with a steady weight as a layer: a `fused_conv` on a packed copy of that."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight._base.dtypes import Number, float32
from rushlight._base.layout import Shape
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.tape import Buffer, Derivation, Entry, Variable, Window
from rushlight.plugin._call import Call, Scalar, Spec
from rushlight.plugin._catalogue import KERNELS

_KERNEL = KERNELS["fused_conv"]
_POINTWISE = {"stride": (1, 1, 1), "padding": (0, 0, 0), "dilation": (1, 1, 1), "od": 1, "oh": 1, "ow": 1}
_MOST_PARTS = 4  # of a storage that are packed apart, which bounds the memory of its copies
_MOST_ROWS = 512  # of a product. With more, packing the weight on each launch costs too little to keep a copy for.

CHANNEL = -4
"""That dimension of a layer's source and output. Those before the samples are the groups."""


class View(NamedTuple):
    """An array on a tape."""

    window: Window
    spec: Spec

    def restrided(self, shape: Shape, strides: Shape) -> View:
        """Another that starts at the same element."""
        return View(self.window, Spec(self.spec.device, self.spec.dtype, shape, strides))


class Layer(NamedTuple):
    """The operands of a `fused_conv`. From `bias` on they are optional, and are applied in this order."""

    attributes: dict[str, object]
    fresh: bool
    out: View
    x: View
    weight: View
    bias: View | None = None
    scale: View | None = None
    shift: View | None = None
    addend: View | None = None
    low: Variable | Number | None = None
    high: Variable | Number | None = None

    def by_channel(self, view: View) -> View | None:
        """An operand of the output's shape as a vector for each group, if it is the same in all places."""
        *groups, _, filters = view.spec.shape[: CHANNEL + 1]
        *between, sample, step = view.spec.strides[: CHANNEL + 1]
        places = zip((view.spec.shape[-5], *view.spec.shape[-3:]), (sample, *view.spec.strides[-3:]), strict=True)
        if any(size > 1 and stride for size, stride in places):
            return None
        return view.restrided((*groups, filters), (*between, step))

    def packed(self) -> Entry | None:
        """Its entry, if the backend takes it."""
        shape, spec = self.out.spec.shape, self.out.spec
        no_vector = self.x.restrided((*shape[:-5], shape[CHANNEL]), (0,) * (len(shape) - 4))
        optional = {"biased": self.bias, "scaled": self.scale, "shifted": self.shift, "adds": self.addend}
        views = [self.x, self.weight, self.bias or no_vector, self.scale or no_vector, self.shift or no_vector]
        views.append(self.addend or self.x.restrided(shape, (0,) * len(shape)))
        attributes = self.attributes | {name: view is not None for name, view in optional.items()}
        specs: list[Spec | Scalar] = [*(each.spec for each in views), Scalar(float32), Scalar(float32)]
        packed = spec.device._backend.prepare_packed(
            Call(_KERNEL, spec.dtype, (spec,), tuple(specs), attributes, self.fresh)
        )
        if packed is None:
            return None
        copy = Buffer(Spec(spec.device, packed.dtype, (packed.numel,), (1,)))
        copy.derivation = Derivation(self.weight.window, packed.form, packed.pack)
        windows = [each.window for each in views]
        windows[1] = Window(copy, 0)
        specs[1] = Spec(spec.device, packed.dtype, self.weight.spec.shape, (0,) * len(shape))
        limits = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        call = Call(_KERNEL, spec.dtype, (spec,), tuple(specs), attributes, self.fresh)
        return Entry(
            Plan(call, packed.launch, "native", (), call.outputs, None), (self.out.window,), (*windows, *limits)
        )


def as_layer(entry: Entry) -> Layer | None:
    """The same work, if it is such."""
    call = entry.native_call
    if call is None or call.kernel.name not in ("conv", "matmul", "addmm") or call.dtype not in _KERNEL.dtypes:
        return None
    if not (isinstance(given := entry.inputs[1], Window) and given.buffer.steady and call.uniform):
        return None
    out, x, weight, *addends = (View(*each) for each in entry.arrays())
    if not weight.spec.numel <= given.buffer.spec.numel <= _MOST_PARTS * weight.spec.numel:
        return None
    if call.kernel.name == "conv":
        return Layer(dict(call.attributes), call.fresh, out, x, weight, addends[0])
    if math.prod(out.spec.shape[:-2]) > 1 or out.spec.shape[-2] > _MOST_ROWS:
        return None
    layer = Layer(dict(_POINTWISE), call.fresh, _as_places(out), _as_places(x), _as_places(weight, transposed=True))
    for addend in map(_as_places, addends):
        bias = layer.by_channel(addend)
        return layer._replace(bias=bias) if bias else layer._replace(addend=addend)
    return layer


def _as_places(matrix: View, *, transposed: bool = False) -> View:
    """With its rows as samples of one place each."""
    order = slice(None, -3, -1) if transposed else slice(-2, None)
    return matrix.restrided((*matrix.spec.shape[order], 1, 1, 1), (*matrix.spec.strides[order], 0, 0, 0))
