"""A search for a step that meets the strong Wolfe conditions: algorithms 3.5 and 3.6 of Nocedal and Wright (2006)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rushlight._tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9  # their c1 and c2, as they advise for quasi-Newton methods


class Point(NamedTuple):
    """The loss at a distance along the direction of the search, its slope along that, and its whole gradient."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(probe: Callable[[float], Point], origin: Point, t: float, budget: int, resolution: float) -> Point:
    """The best point that is found from a first guess `t`, in `budget` more probes, to within `resolution`."""

    def too_high(point: Point) -> bool:
        return point.loss > origin.loss + _DECREASE * point.t * origin.slope

    def flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * origin.slope

    # Stride outwards until two points have a minimum between them.
    previous, point, used = origin, probe(t), 0
    while used < budget:
        if too_high(point) or (used > 1 and point.loss >= previous.loss):
            break
        if flat(point):
            return point
        if point.slope >= 0:
            break
        reach = point.t + (point.t - previous.t) / 100, 10 * point.t
        previous, point, used = point, probe(_cubic_minimum(previous, point, *reach)), used + 1
    else:
        previous = origin

    # Close in on it, keeping the lower end as the best.
    best, other = _by_loss(previous, point)
    was_near_an_end = False
    for _ in range(used, budget):
        left, right = sorted((best.t, other.t))
        if right - left < resolution:
            break
        t, margin = _cubic_minimum(best, other, left, right), (right - left) / 10
        is_near_an_end = min(t - left, right - t) < margin
        if is_near_an_end and (was_near_an_end or not left < t < right):  # the bracket would hardly shrink
            t, is_near_an_end = right - margin if right - t < t - left else left + margin, False
        point, was_near_an_end = probe(t), is_near_an_end
        if too_high(point) or point.loss >= best.loss:
            best, other = _by_loss(best, point)
        elif flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best


def _by_loss(first: Point, second: Point) -> tuple[Point, Point]:
    return (first, second) if first.loss <= second.loss else (second, first)


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where within bounds the cubic through two points is least (their equation 3.59), or else the bounds' middle."""
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        d2 = math.copysign(math.sqrt(d1 * d1 - a.slope * b.slope), b.t - a.t)
        t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)
