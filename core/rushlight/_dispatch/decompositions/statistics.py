"""Variance, selection, the relatives of softmax, and the scans by an extreme or by a sum of exponentials."""

import math
from collections.abc import Iterator

from rushlight._dispatch.decompositions.structured import scan
from rushlight._dispatch.decompositions.value import Value, decomposition, where
from rushlight._dispatch.running import write

_DIFFERENCES = 1 << 20  # that are held at once: few enough to stay in cache, and enough to outweigh the launches


@decomposition
def _variance(x: Value) -> Value:
    # Measured from one of the elements, the mean is no larger than the spread, and so its rounding is harmless.
    n, deviations = x.shape[-1], x - x[..., :1]
    write("sub", deviations, deviations, (deviations.sum() / n)[..., None])
    write("mul", deviations, deviations, deviations)
    return deviations.sum() / n


@decomposition
def _sum_squares(x: Value) -> Value:
    return (x * x).sum()


@decomposition
def _logsumexp(x: Value) -> Value:
    peak = x.max()
    shift = where(abs(peak) == math.inf, 0, peak)
    weights = x - shift[..., None]
    write("exp", weights, weights)
    return weights.sum().log() + shift


@decomposition
def _softmax_backward(grad: Value, y: Value, *, into: Value) -> None:
    write("mul", into, grad - (grad * y).sum()[..., None], y)


@decomposition
def _log_softmax_backward(grad: Value, y: Value, *, into: Value) -> None:
    write("muladd", into, y.exp(), -grad.sum()[..., None], grad)


@decomposition
def _argselect(x: Value, *, rank: int) -> Value:
    return x.argsort()[..., rank]


@decomposition
def _cummax(x: Value) -> Value:
    return scan(x, lambda a, b: a.maximum(b))


@decomposition
def _cummin(x: Value) -> Value:
    return scan(x, lambda a, b: a.minimum(b))


@decomposition
def _running_extreme(x: Value, *, largest: bool) -> tuple[Value, Value]:
    leads = (x == (x.cummax() if largest else x.cummin())) | (x != x)
    positions = where(leads, x.positions(), 0).cummax()
    return x[..., None, :].take(positions, wrap=False), positions


@decomposition
def _discounted_sums(x: Value, factors: Value, *, into: Value) -> None:
    into[...], reach = x, 1
    while reach < x.shape[-1]:  # each step doubles the reach
        into[..., :-reach] = factors[..., : x.shape[-1] - reach].muladd(into[..., reach:], into[..., :-reach])
        factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach


def _gaps(x: Value, others: Value) -> Iterator[tuple[slice, Value]]:
    """Blocks of the others, each with the differences from x."""
    step = max(_DIFFERENCES // x._spec.numel, 1)
    for first in range(0, others.shape[-2], step):
        some = slice(first, first + step)
        yield some, x[..., None, :] - others[..., some, :]


@decomposition
def _distances(x: Value, others: Value, *, order: int, into: Value) -> None:
    for some, gaps in _gaps(x, others):
        into[..., some] = gaps.sum_squares().sqrt() if order == 2 else abs(gaps).sum() if order else abs(gaps).max()


@decomposition
def _distances_backward(x: Value, weights: Value, others: Value, *, order: int, into: Value) -> None:
    into[...] = 0
    for some, gaps in _gaps(x, others):
        slopes = gaps if order == 2 else gaps.sign()
        write("add", into, into, (slopes * weights[..., some, None]).transposed().sum())


def _log_of_sum(a: Value, b: Value) -> Value:
    gap = where(a == b, 0, abs(a - b))  # equal infinities have no difference
    return a.maximum(b) + (-gap).exp().log1p()


@decomposition
def _logcumsumexp(x: Value) -> Value:
    return scan(x, _log_of_sum)
