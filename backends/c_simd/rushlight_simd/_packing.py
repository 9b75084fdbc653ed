"""Lays out the filters of a `fused_conv` as `csrc/layer.h` describes, and prepares the kernel that reads them so."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from rushlight.plugin import KERNELS, Call, Kernel, Packed, Scalar, Spec, float32
from rushlight_simd import _native

if TYPE_CHECKING:
    from rushlight_simd._native import Storage

_FUSED = KERNELS["fused_conv"]
_PACKED = Kernel(
    "packed_conv",
    _FUSED.signature.replace("T[o,c,kd,kh,kw]", "float32[panels,terms,lanes]"),
    _FUSED.dtypes,
    "`fused_conv` on packed filters, whose taps `window` counts.",
)


def prepare_packed(call: Call) -> Packed | None:
    """See `Backend.prepare_packed`."""
    x, weight, *others = call.inputs
    if not isinstance(weight, Spec) or weight.dtype is not call.dtype:
        return None
    batch, (filters, channels, *window) = weight.shape[:-5], weight.shape[-5:]
    if (groups := math.prod(batch)) not in (1, *batch):
        return None
    terms, is_depthwise = channels * math.prod(window), groups > 1 and filters == channels == 1
    width = 1 if is_depthwise else _native.panel_width()
    panels = -(-filters // width)
    group, term = (1, groups) if is_depthwise else (panels * terms * width, width)
    packed = Spec(
        weight.device, float32, (*batch, panels, terms, width), (*[group] * len(batch), terms * term, term, 1)
    )
    attributes = {**call.attributes, "window": tuple(window)}
    launch = _native.prepare(Call(_PACKED, call.dtype, call.outputs, (x, packed, *others), attributes, call.fresh))
    if launch is None:
        return None
    form = width, weight.dtype, weight.shape, weight.strides
    return Packed(launch, partial(_pack, weight, packed), float32, packed.numel, form)


def _pack(weight: Spec, packed: Spec, target: Storage, start: int, source: Storage, offset: int) -> None:
    *batch, filters, channels, kd, kh, kw = weight.shape
    *groups, panel, term, _ = packed.strides
    width, step = packed.shape[-1], weight.strides[-5]
    whole, rest = divmod(filters, width)

    def copy(first: int, panels: int, lanes: int, *, zeros: bool = False) -> None:
        shape = *batch, panels, lanes, channels, kd, kh, kw
        tap = channels * term
        to = Spec(packed.device, float32, shape, (*groups, panel, 1, term, kh * kw * tap, kw * tap, tap))
        given = Spec(weight.device, weight.dtype, shape, (*weight.strides[:-5], width * step, *weight.strides[-5:]))
        launch = _native.prepare(
            Call(KERNELS["copy"], float32, (to,), (Scalar(float32) if zeros else given,), {}, False)
        )
        assert launch is not None
        launch(target, start + first * panel, *((0.0, 0) if zeros else (source, offset + first * width * step)))

    if whole:
        copy(0, whole, width)
    if rest:
        copy(whole, 1, width, zeros=True)
        copy(whole, 1, rest)
