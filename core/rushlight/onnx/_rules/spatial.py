"""Convolution, pooling and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._base.dtypes import float16, float32, int64
from rushlight.nn.functional._sliding import extent
from rushlight.onnx._graph import Value
from rushlight.onnx._layouts import Cut
from rushlight.onnx._rules.registry import Port, is_floating, rule
from rushlight.onnx._rules.structured import matmul, reduced
from rushlight.onnx._sizes import Size, Sizes, Varying, each_trial, largest, product
from rushlight.onnx._views import positions, reshape, sliced, transpose
from rushlight.onnx.errors import SymbolicValueError
from rushlight.plugin._call import Call


def _fixed(sizes: Sequence[Size], what: str) -> list[int]:
    fixed = [each for each in sizes if isinstance(each, int)]
    if len(fixed) < len(sizes):
        raise SymbolicValueError(f"its {what} would have to follow a dynamic axis")
    return fixed


def _rank(x: Port, out: Port, *margins: Sizes) -> int:
    """How many of the kernels' three axes are real. Those that the op has added have size 1 and stride 0."""
    for axis in -3, -2:
        if (x.shape[axis], x.layout.strides[axis], out.shape[axis]) != (1, 0, 1) or any(each[axis] for each in margins):
            return -axis
    return 1


def _flattened(port: Port, rank: int) -> Port:
    """Without the added axes."""
    count = len(port.shape)
    return port.chosen([*range(count - 3), *range(count - rank, count)])


def _sliding(
    sizes: Sizes, counts: Sizes, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> dict[str, Any]:
    """The attributes that give so many windows. The padding at the end is what the kernels leave open."""
    rank, after = len(sizes), []
    taps, steps, before, gaps = (_fixed(each[-rank:], "windows") for each in (window, stride, padding, dilation))
    for size, count, width, step, margin in zip(sizes, counts, map(extent, taps, gaps), steps, before, strict=True):
        ceiling = min(margin + step - 1, width - 1)
        for end in margin, ceiling, *range(width + step):
            if (size + margin + end - width) // step + 1 == count:
                after.append(end)
                break
        else:
            raise SymbolicValueError(f"no padding gives {count} windows in a size of {size}")
    return {"kernel_shape": taps, "strides": steps, "pads": before + after, "dilations": gaps}


# Convolution


def _has_only_groups(call: Call) -> bool:
    return is_floating(call) and len(call.outputs[0].shape) <= 6


def _joined(port: Port, axis: int) -> tuple[Port, Sizes]:
    """With the groups moved before an axis and, if the layout allows, joined with it; and the shape once they are."""
    port = port.chosen([*range(1, axis + 1), 0, *range(axis + 1, len(port.shape))])
    shape = (*port.shape[:axis], port.shape[axis] * port.shape[axis + 1], *port.shape[axis + 2 :])
    return port._replace(layout=port.layout.joined(axis) or port.layout), shape


def _convolve(operator: str, out: Port, x: Port, weight: Port, bias: Port, sizes: Sizes, **attributes: Any) -> None:
    """Apply an operator whose result has some spatial sizes, which are at least those of the output."""
    rank = len(sizes)
    out, x, weight = (_flattened(each, rank) for each in (out, x, weight))
    [groups] = _fixed(out.shape[: -2 - rank], "groups") or [1]
    found = [
        _joined(port, axis) if len(bias.shape) > 1 else (port, port.shape)
        for port, axis in ((out, 1), (x, 1), (weight, 0), (bias, 0))
    ]
    (out, shape), (value, filters, shift) = found[0], [reshape(port.read(), shape) for port, shape in found[1:]]
    operands = [filters] if shift.filling == 0 else [filters, shift]
    result = value.apply(operator, *operands, shape=shape[:2] + sizes, group=groups, **attributes)
    out.write(reshape(sliced(result, {axis: Cut(0, size, 1) for axis, size in enumerate(shape)}), out.shape))


@rule("conv", when=_has_only_groups, narrow={float16})
def _conv(
    out: Port, x: Port, weight: Port, bias: Port, *, stride: Sizes, padding: Sizes, dilation: Sizes, **_: Size
) -> None:
    rank = _rank(x, out, padding, tuple(each - 1 for each in weight.shape))
    attributes = _sliding(x.shape[-rank:], out.shape[-rank:], weight.shape, stride, padding, dilation)
    _convolve("Conv", out, x, weight, bias, out.shape[-rank:], **attributes)


@rule("conv_transpose", when=_has_only_groups, narrow={float16})
def _conv_transpose(
    out: Port, y: Port, weight: Port, bias: Port, *, stride: Sizes, padding: Sizes, dilation: Sizes, **_: Size
) -> None:
    rank = _rank(y, out, padding, tuple(each - 1 for each in weight.shape))
    taps, steps, before, gaps = (_fixed(each[-rank:], "windows") for each in (weight.shape, stride, padding, dilation))
    axes = zip(y.shape[-rank:], out.shape[-rank:], map(extent, taps, gaps), steps, before, strict=True)
    # With an `output_size`, how much is cut off the end may vary. The least is, and `_convolve` crops the rest.
    reaches = [((count - 1) * step + width - margin, size) for count, size, width, step, margin in axes]
    after = [-largest(size - reach) for reach, size in reaches]
    pads, more = before + [max(each, 0) for each in after], [max(-each, 0) for each in after]
    sizes = tuple(reach - cut for (reach, _), cut in zip(reaches, after, strict=True))
    _convolve(
        "ConvTranspose", out, y, weight, bias, sizes, strides=steps, dilations=gaps, pads=pads, output_padding=more
    )


# Pooling


def _as_images(x: Port, rank: int) -> Value:
    """With two axes before the spatial ones."""
    batch = x.shape[:2] if len(x.shape) == rank + 2 else (product(x.shape[:-rank]), 1)
    return reshape(x.read(), batch + x.shape[-rank:])


def _pooled(
    operator: str, x: Port, out: Port, rank: int, border: float | None, *geometry: Sizes, **options: Any
) -> Value:
    """A pooling of the last axes. The `border` is what the padding counts as, if it counts."""
    value, counts = _as_images(x, rank), out.shape[-rank:]
    window, stride, padding, dilation = (list(each[-rank:]) for each in geometry)
    for axis in range(-rank, 0):  # a window that is as long as a dynamic axis is a reduction
        if isinstance(window[axis], Varying) and (window[axis], padding[axis]) == (x.shape[axis], 0):
            value = reduced(value, "ReduceMax" if operator == "MaxPool" else "ReduceMean", [axis])
            window[axis] = stride[axis] = 1
    batch, sizes = value.shape[:2], value.shape[2:]
    attributes = _sliding(sizes, counts, *map(tuple, (window, stride, padding, dilation)))
    pads = attributes["pads"]
    if border is not None and any(pad >= taps for pad, taps in zip(pads, attributes["kernel_shape"] * 2, strict=True)):
        # Runtimes refuse a padding that is as wide as the window.
        shape = batch + tuple(size + pads[axis] + pads[rank + axis] for axis, size in enumerate(sizes))
        widths = x.graph.vector([0, 0, *pads[:rank], 0, 0, *pads[rank:]])
        value = value.apply("Pad", widths, x.graph.constant(border, value.dtype), shape=shape)
        attributes["pads"] = [0] * len(pads)
    if set(window + stride) == {1}:
        return reshape(value, out.shape)
    if set(attributes["dilations"]) == {1}:
        del attributes["dilations"]
    return reshape(value.apply(operator, shape=batch + counts, **attributes, **options), out.shape)


@rule("max_pool", when=is_floating, narrow={float16})
def _max_pool(out: Port, x: Port, *, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, **_: Size) -> None:
    rank = _rank(x, out, padding)
    out, x = _flattened(out, rank), _flattened(x, rank)
    out.write(_pooled("MaxPool", x, out, rank, -math.inf, window, stride, padding, dilation))


def _has_narrow_padding(call: Call) -> bool:
    return is_floating(call) and set(call.attributes["dilation"]) == {1}


@rule("argmax_pool", when=_has_narrow_padding)
def _argmax_pool(
    out: Port, x: Port, *, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, **_: Size
) -> None:
    rank = _rank(x, out, padding)
    out, x = _flattened(out, rank), _flattened(x, rank)
    value, counts = _as_images(x, rank), out.shape[-rank:]
    results = [(dtype, value.shape[:2] + counts) for dtype in (value.dtype, int64)]
    attributes = _sliding(x.shape[-rank:], counts, window, stride, padding, dilation)
    places = x.graph.node("MaxPool", [value], results, **attributes)[1]  # which count through the whole batch
    out.write(reshape(places.map("Mod", product(x.shape[-rank:])), out.shape))


@rule("avg_pool", when=is_floating)
def _avg_pool(
    out: Port, x: Port, divisor: Port, *, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> None:
    rank = _rank(x, out, padding)
    out, x, counts = _flattened(out, rank), _flattened(x, rank), _flattened(divisor, rank).compact()
    means = _pooled("AveragePool", x, out, rank, 0, window, stride, padding, dilation, count_include_pad=1)
    taps = product(window[-rank:])
    out.write(means if counts.filling == taps else means * (taps / counts.to(means.dtype)))


@rule("mean_pool", narrow={float16})
def _mean_pool(out: Port, x: Port, *, window: Sizes, stride: Sizes, padding: Sizes) -> None:
    out.write(_pooled("AveragePool", x, out, len(window), None, window, stride, padding, (1,) * len(window)))


@rule("adaptive_mean_pool")
def _adaptive_mean_pool(out: Port, x: Port, *, rank: int) -> None:
    sizes, counts = x.shape[-rank:], out.shape[-rank:]
    window = tuple(size // count for size, count in zip(sizes, counts, strict=True))
    if sizes == counts:
        out.write(x.read())
    elif set(counts) == {1}:
        out.write(reduced(x.read(), "ReduceMean", range(-rank, 0)))
    elif all(
        isinstance(taps, int) and taps * count == size for taps, count, size in zip(window, counts, sizes, strict=True)
    ):
        _mean_pool(out, x, window=window, stride=window, padding=(0,) * rank)
    else:
        value, last = x.read(), len(x.shape) - 1
        for axis in range(last, last - rank, -1):
            order = [last if each == axis else axis if each == last else each for each in range(last + 1)]
            value = transpose(matmul(transpose(value, order), _shares(value, axis, out.shape[axis])), order)
        out.write(value)


def _shares(value: Value, axis: int, count: Size) -> Value:
    """The weight of each element of an axis in each of so many windows that cover it."""
    size = value.shape[axis]
    places, bounds = reshape(positions(value.graph, size), (size, 1)), positions(value.graph, count) * size
    starts, stops = bounds / count, (bounds + size + count - 1) / count
    return (~(places < starts) & (places < stops)).to(value.dtype) / (stops - starts).to(value.dtype)


# Resizing


@rule("resize")
def _resize(out: Port, x: Port, *, factors: tuple[float, ...] | None, mode: str, aligned: bool) -> None:
    graph, value, pairs = x.graph, x.read(), list(zip(x.shape[2:], out.shape[2:], strict=True))
    if any(isinstance(each, Varying) for each in factors or ()):
        raise SymbolicValueError("its scale_factor would have to follow a dynamic axis: give a size instead")
    ratios = [new // old for old, new in pairs if isinstance(new // old, int) and new % old == 0]
    scales: Sequence[Any] | None = factors or (ratios if len(ratios) == len(pairs) and not aligned else None)
    if mode == "nearest" and (scales is None or any(each % 1 for each in scales)):
        out.write(_nearest(value, out.shape, factors))
        return
    if scales is None:
        operands = [None, None, graph.vector(out.shape)]
    elif all(new == each_trial(_scaled, old, scale) for (old, new), scale in zip(pairs, scales, strict=True)):
        operands = [None, graph.constant([1, 1, *scales], float32)]
    else:
        raise SymbolicValueError(f"in float32, a scale_factor of {factors} gives another size: give a size instead")
    if graph.opset < 13:  # which has no optional inputs here
        operands = [graph.constant([], float32) if each is None else each for each in operands]
    options = {"mode": "cubic" if mode == "bicubic" else "linear"}
    options = {"mode": mode, "nearest_mode": "floor"} if mode == "nearest" else options
    coordinates = "asymmetric" if mode == "nearest" else "align_corners" if aligned else "half_pixel"
    out.write(value.apply("Resize", *operands, shape=out.shape, coordinate_transformation_mode=coordinates, **options))


def _scaled(size: int, scale: float) -> int:
    return int(np.float32(size) * np.float32(scale))


def _nearest(value: Value, shape: Sizes, factors: Sequence[float] | None) -> Value:
    """Resize would divide where the op multiplies, and so pick another element at a tie."""
    graph = value.graph
    for axis in range(2, len(shape)):
        old, new = value.shape[axis], shape[axis]
        step = graph.number(1 / factors[axis - 2], float32) if factors else graph.number(old, float32) / new
        places = (positions(graph, new).to(float32) * step).map("Min", old - 1).to(int64)
        value = value.apply("Gather", places, shape=(*shape[: axis + 1], *value.shape[axis + 1 :]), axis=axis)
    return value
