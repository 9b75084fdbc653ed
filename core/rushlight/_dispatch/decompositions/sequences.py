"""Attention, a block of queries at a time, the recurrent cells, and alignment."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from rushlight._base.dtypes import DType, float16
from rushlight._dispatch.array import Input, restride
from rushlight._dispatch.decompositions.value import Value, decomposition, taking_halves, taking_numbers, where
from rushlight._dispatch.running import write

_BLOCK_QUERIES = 32  # at least, to make a good product
_FLOAT16_PEAK, _LEAST_PEAK = 2.0**14, 2.0**-100  # neither they nor their ratio is near the end of its type's range


def _per_matrix(factor: Input) -> Input:
    return factor[..., None, None] if isinstance(factor, Value) else factor


class _Factor(NamedTuple):
    """Matrices in the dtype of those that they are to multiply: the sum of the `terms`, times the `unit` if any.

    A half type takes two terms, the second for what rounding took from the first, which keeps 16 bits or more.
    """

    terms: tuple[Value, ...]
    unit: Value | None = None

    @classmethod
    def of(cls, x: Value, dtype: DType) -> Self:
        if x.dtype is dtype:
            return cls((x,))
        unit = None
        if dtype is float16:  # whose range is too short for small weights, and for scaled gradients
            peaks = abs(x).max()
            unit = (where(peaks < math.inf, peaks, 0).max().maximum(_LEAST_PEAK) / _FLOAT16_PEAK)[..., None, None]
            x = x / unit
        first = x.to(dtype)
        return cls((first, (x - first).to(dtype)), unit)

    def transposed(self) -> Self:
        return self._replace(terms=tuple(each.transposed() for each in self.terms))

    def times(self, right: Value, into: Value | None = None) -> Value:
        """The product, in a new array or `into` one."""
        first, *rest = self.terms
        if into is not None and not rest:
            write("matmul", into, first, right)
            return into
        product = first @ right
        for term in rest:
            product = product + term @ right
        if self.unit is not None:
            product = product * self.unit
        if into is not None:
            into[...] = product
        return product


def _packed(*operands: Value) -> list[Value]:
    """Half types in one run of memory, which each of their products would otherwise copy them to."""
    return [each.reshape(*each.shape) if each.dtype.itemsize < 4 else each for each in operands]


def _scores(query: Value, key: Value, scale: Input) -> Value:
    if query.dtype.itemsize >= 4:
        return (query * _per_matrix(scale)) @ key.transposed()
    scores = query @ key.transposed()  # scaling the queries, which are fewer, would round them
    write("mul", scores, scores, _per_matrix(scale))
    return scores


def _weight_blocks(
    query: Value, key: Value, bias: Value | None, scale: Input, causal: bool, room: int
) -> Iterator[tuple[slice, slice, Value]]:
    """Some of the queries, the keys that they may see, and the weights between them."""
    *batch, queries, _ = query.shape
    keys = key.shape[-2]
    height = max(_BLOCK_QUERIES, room // (math.prod(batch) * keys))
    positions = query.empty((max(queries, keys),)).positions() if causal else None
    for start in range(0, queries, height):
        stop = min(start + height, queries)
        rows, seen = slice(start, stop), slice(min(stop, keys) if causal else keys)
        scores = _scores(query[..., rows, :], key[..., seen, :], scale)
        if bias is not None:
            write("add", scores, scores, bias[..., rows, seen])
        if positions is not None:
            write("where", scores, positions[..., rows, None] < positions[..., seen], -math.inf, scores)
        weights = scores.softmax()
        if bias is not None:
            write("where", weights, (scores.max() == -math.inf)[..., None], 0, weights)
        del scores
        yield rows, seen, weights


@taking_halves
@taking_numbers
@decomposition
def _attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value,
    keep: Value,
    scale: Input,
    gain: Input,
    *,
    causal: bool,
    biased: bool,
    drops: bool,
    into: Value,
    room: int,
) -> None:
    query, key, value = _packed(query, key, value)
    for rows, seen, weights in _weight_blocks(query, key, bias if biased else None, scale, causal, room):
        if drops:
            write("mul", weights, weights, where(keep[..., rows, seen], _per_matrix(gain), 0, weights.dtype))
        _Factor.of(weights, value.dtype).times(value[..., seen, :], into[..., rows, :])


@taking_halves
@taking_numbers
@decomposition
def _attention_backward(
    grad: Value,
    query: Value,
    key: Value,
    value: Value,
    bias: Value,
    keep: Value,
    scale: Input,
    gain: Input,
    *,
    causal: bool,
    biased: bool,
    drops: bool,
    into: Sequence[Value],
    room: int,
) -> None:
    grad, query, key, value = _packed(grad, query, key, value)
    with into[0].accumulating() as grad_query, into[1].accumulating() as grad_key, into[2].accumulating() as grad_value:
        grad_key[...] = grad_value[...] = 0
        for rows, seen, weights in _weight_blocks(query, key, bias if biased else None, scale, causal, room):
            outer = grad[..., rows, :] @ value[..., seen, :].transposed()
            if drops:
                factor = where(keep[..., rows, seen], _per_matrix(gain), 0, weights.dtype)
                write("mul", outer, outer, factor)
            inner = _Factor.of(outer.softmax_backward(weights), grad.dtype)
            del outer
            if drops:
                write("mul", weights, weights, factor)
            inner.times(key[..., seen, :], grad_query[..., rows, :])
            for total, left, right in (grad_key, inner, query), (grad_value, _Factor.of(weights, grad.dtype), grad):
                part = total[..., seen, :]
                write("add", part, part, left.transposed().times(right[..., rows, :]))
        for total in grad_query, grad_key:
            write("mul", total, total, _per_matrix(scale))


def _lstm_gates(gates: Value) -> tuple[Value, ...]:
    opened = gates.sigmoid()
    return opened[..., 0, :], opened[..., 1, :], gates[..., 2, :].tanh(), opened[..., 3, :]


@decomposition
def _lstm_cell(gates: Value, c: Value, *, into: Sequence[Value]) -> None:
    new_h, new_c = into
    i, f, u, o = _lstm_gates(gates)
    write("muladd", new_c, f, c, i * u)
    write("mul", new_h, o, new_c.tanh())


@decomposition
def _lstm_cell_backward(
    grad_out: Value, grad_new_h: Value, grad_new_c: Value, gates: Value, c: Value, *, into: Sequence[Value]
) -> None:
    grad_gates, grad_c = into
    i, f, u, o = _lstm_gates(gates)
    squashed, shown = f.muladd(c, i * u).tanh(), (grad_out + grad_new_h) * o
    total = shown.muladd(1 - squashed * squashed, grad_new_c)
    admitted = total * i
    write("mul", grad_c, total, f)
    write("mul", grad_gates[..., 0, :], admitted * u, 1 - i)
    write("mul", grad_gates[..., 1, :], grad_c * c, 1 - f)
    write("mul", grad_gates[..., 2, :], admitted, 1 - u * u)
    write("mul", grad_gates[..., 3, :], shown * squashed, 1 - o)


def _gru_gates(input: Value, hidden: Value) -> tuple[Value, ...]:
    opened = (input[..., :2, :] + hidden[..., :2, :]).sigmoid()
    r = opened[..., 0, :]
    return r, opened[..., 1, :], r.muladd(hidden[..., 2, :], input[..., 2, :]).tanh()


@decomposition
def _gru_cell(input: Value, hidden: Value, h: Value, *, into: Value) -> None:
    _, z, u = _gru_gates(input, hidden)
    write("muladd", into, z, h - u, u)


@decomposition
def _gru_cell_backward(
    grad_out: Value, grad_new_h: Value, input: Value, hidden: Value, h: Value, *, into: Sequence[Value]
) -> None:
    grad_input, grad_hidden, grad_h = into
    r, z, u = _gru_gates(input, hidden)
    total, rest = grad_out + grad_new_h, 1 - z
    write("mul", grad_h, total, z)
    write("mul", grad_input[..., 2, :], total * rest, 1 - u * u)
    write("mul", grad_hidden[..., 2, :], grad_input[..., 2, :], r)
    write("mul", grad_input[..., 1, :], grad_h * rest, h - u)
    write("mul", grad_input[..., 0, :], grad_hidden[..., 2, :] * hidden[..., 2, :], 1 - r)
    grad_hidden[..., :2, :] = grad_input[..., :2, :]


@decomposition
def _ctc_paths(skips: Value, emitted: Value, *, into: Value) -> None:
    *batch, times, states = emitted.shape
    before, barriers = emitted.empty((*batch, 2 + states)), emitted.empty((*batch, states, 3))
    before[...], before[..., 2] = -math.inf, 0
    barriers[...], barriers[..., 0] = 0, skips
    sources = restride(Value, before, barriers.shape, (*before._spec.strides, 1))
    for time in range(times):
        before[..., 2:] = into[..., time, :] = (sources + barriers).logsumexp() + emitted[..., time, :]
