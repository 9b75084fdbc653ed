"""Turns a stream's words into flat tensors of samples, using the same words as PyTorch, and puts them in place.

Samples are made on the stream's device, and fill a tensor in the order of its memory.
"""

from __future__ import annotations

from typing import Any

from rushlight import _layout
from rushlight._arguments import as_scalar
from rushlight._define import named
from rushlight._dispatch.array import Array, restride
from rushlight._dispatch.running import run, write
from rushlight._dispatch.transfer import read_element
from rushlight._dtypes import HALVES, DType, compute_dtype, float64, int64
from rushlight._formats import MemoryFormat, format_strides, preserve_format
from rushlight._layout import Shape
from rushlight._ops.allocation import Placement
from rushlight._ops.reinterpreting import view_as_complex
from rushlight._streams import MersenneTwister, Stream
from rushlight._tensor import Tensor

_BLOCK = 16  # normal samples are made in blocks: 8 radii, then 8 angles
_NARROW_RANGE = 2**28  # below it, an integer takes one word


def require_dtype(name: str, dtype: DType, allowed: frozenset[DType]) -> None:
    """Refuse a dtype that a sampler has no samples in."""
    if dtype not in allowed:
        raise NotImplementedError(f'"{name}" not implemented for {dtype}')


def as_real(value: object) -> float:
    """A parameter of a distribution."""
    number = value if type(value) is float else as_scalar(value)
    if isinstance(number, complex):
        raise TypeError(f"expected a real number, but got {number}")
    return float(number)


def placed(samples: Tensor, where: Placement, shape: Shape, strides: Shape | None = None) -> Tensor:
    """A new leaf whose memory holds the samples."""
    return where.finish(restride(Tensor, samples, shape, strides or _layout.contiguous_strides(shape)))


def layout_like(input: Tensor, memory_format: MemoryFormat | None) -> tuple[Shape, Shape]:
    """The shape and strides of the result of a `*_like` function."""
    spec = input._spec
    return spec.shape, format_strides(spec.shape, memory_format or preserve_format, spec.strides)


def overwritten(node: str, input: Tensor, samples: Tensor) -> Tensor:
    """A tensor, with its memory overwritten by samples."""
    before = input._grad_fn
    input.copy_(restride(Tensor, samples, *layout_like(input, None)))
    return input if input._grad_fn is before else named(node, input)


def zero_gradient(grad: Tensor) -> Tensor:
    """The gradient of a sample with respect to a parameter of its distribution."""
    return grad.new_zeros(grad._spec.shape)


def fraction_words(stream: Stream, count: int, dtype: DType) -> Array:
    """The words from which fractions have the precision of a dtype."""
    return stream.words(count, 2 if dtype is float64 else 1)


def uniforms(stream: Stream, count: int, dtype: DType = float64, low: float = 0.0, high: float = 1.0) -> Tensor:
    """Samples from low up to, but without, high."""
    if dtype.is_complex:
        return _paired(uniforms(stream, 2 * count, dtype.to_real(), low, high))
    samples = run(Tensor, "uniform", fraction_words(stream, count, dtype), low, high, dtype=compute_dtype(dtype))
    if dtype not in HALVES:
        return samples
    samples = samples.to(dtype)
    return run(Tensor, "where", samples == high, low, samples, dtype=dtype)


def integers(stream: Stream, count: int, low: int, last: int, *, wide: bool | None = None) -> Tensor:
    """int64 samples from low to last, both included; from 0 to -1 means all. If `wide`, each takes two words."""
    if wide is None:
        wide = not 0 < last - low + 1 < _NARROW_RANGE
    words = stream.words(count, 2 if wide else 1)
    return run(Tensor, "uniform_integer", words, low, last, dtype=int64)


def normals(stream: Stream, count: int, dtype: DType, mean: float, std: float, *, contiguous: bool = True) -> Tensor:
    """Normal samples, in at least the precision of the dtype. Which they are depends on the layout that they fill."""
    if dtype.is_complex:
        parts = normals(stream, 2 * count, dtype.to_real(), mean, std * 0.5**0.5, contiguous=contiguous)
        return _paired(parts)
    if isinstance(stream, MersenneTwister) and (count < _BLOCK or not contiguous):
        samples = _normals_in_pairs(stream, count)
        samples = samples if std == 1 else samples.mul_(std)
    else:
        samples = _normals_in_blocks(stream, count, dtype, std)
    return samples.add_(mean) if mean or not std else samples  # adding 0 clears the sign of a zero


def _normals_in_blocks(stream: Stream, count: int, dtype: DType, std: float) -> Tensor:
    width, wide = 2 if dtype is float64 else 1, compute_dtype(dtype)

    def operands(words: Array, blocks: int, start: int = 0) -> tuple[Any, ...]:
        layout = (blocks, _BLOCK // 2, width), (_BLOCK * width, width, 1)
        return *(restride(Array, words, *layout, (start + half) * width) for half in (0, _BLOCK // 2)), std

    blocks, rest = divmod(count, _BLOCK)
    if not rest or not isinstance(stream, MersenneTwister):
        blocks += bool(rest)
        samples = run(
            Tensor, "box_muller", *operands(stream.words(blocks * _BLOCK * width), blocks), dtype=wide, n=_BLOCK
        )
        return restride(Tensor, samples, (count,), (1,))
    # The last 16 are drawn again, after words for the odd ones that only the half types do not waste.
    redrawn = count - rest if dtype in HALVES else count
    words = stream.words((redrawn + _BLOCK) * width)
    samples = Placement(wide, stream.device, False).empty((count,))
    for rows, source, target in (blocks, 0, 0), (1, redrawn, count - _BLOCK):
        part = restride(Array, samples, (rows, _BLOCK), (_BLOCK, 1), target)
        write("box_muller", part, *operands(words, rows, source), n=_BLOCK)
    return samples


def _normals_in_pairs(stream: MersenneTwister, count: int) -> Tensor:
    """Standard samples in float64, each pair from an angle and then a radius. One left over is the next to be used."""
    samples = Placement(float64, stream.device, False).empty((count + 1,))
    with stream.lock:
        kept = int(count > 0 and stream.spare is not None)
        if kept:
            write("copy", restride(Array, samples, (), ()), stream.spare or 0.0)
            stream.spare = None
        pairs, odd = (count - kept + 1) // 2, (count - kept) % 2
        if pairs:
            words = stream.words(pairs, 4)
            radii, angles = (restride(Array, words, (pairs, 1, 2), (4, 2, 1), start) for start in (2, 0))
            write("box_muller", restride(Array, samples, (pairs, 2), (2, 1), kept), radii, angles, 1.0, n=2)
        if odd:
            stream.spare = read_element(restride(Array, samples, (), (), count))
    return restride(Tensor, samples, (count,), (1,))


def _paired(parts: Tensor) -> Tensor:
    return view_as_complex(parts.view(-1, 2))
