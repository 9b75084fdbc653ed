"""`vmap` gives what a loop does, whichever arguments are batched; forward mode gives the true derivative."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch

import rushlight
from sweeps.trials import Side, Trial, flatten
from sweeps.values import RANDOM, Mismatch, compare, has_known_values

STEP = 1e-6


def function_of(side: Side, trial: Trial, places: list[int]) -> tuple[Callable[..., list[Any]], list[Any]]:
    """The op as a function of the tensors at some positions, and those tensors."""
    args, kwargs = side.start(trial)

    def function(*tensors: Any) -> list[Any]:
        replaced = dict(zip(places, tensors, strict=True))
        results = flatten(trial.call(side, *[replaced.get(at, each) for at, each in enumerate(args)], **kwargs))
        return [each for each in results if isinstance(each, side.lib.Tensor)]

    return function, [args[at].detach().clone() for at in places]


def is_comparable(trial: Trial, options: Any) -> bool:
    name = trial.entry.name
    return has_known_values(name, options) and not RANDOM.search(name) and not name.startswith("as_strided")


def batched(side: Side, trial: Trial, places: list[int]) -> tuple[list[Any], list[Any]]:
    function, first = function_of(side, trial, places)
    second = [each * 0.75 if each.is_floating_point() else each for each in first]
    batch = [side.lib.stack(pair, -1) for pair in zip(first, second, strict=True)]
    rows = [function_of(side, trial, places)[0](*each) for each in (first, second)]
    return side.lib.vmap(function, -1)(*batch), [side.lib.stack(pair) for pair in zip(*rows, strict=True)]


def check_vmap(trial: Trial, options: Any) -> bool:
    tensors, compared = [at for at, each in enumerate(trial.args) if isinstance(each, torch.Tensor)], False
    for places in [tensors, *([at] for at in tensors if len(tensors) > 1)] if is_comparable(trial, options) else ():
        try:
            batched(Side(torch, "cpu"), trial, places)
        except Exception:
            continue
        rushlight.testing.assert_close(*batched(Side(rushlight, options.device), trial, places), equal_nan=True)
        compared = True
    return compared


def pushed(side: Side, trial: Trial, places: list[int]) -> list[Any]:
    function, primals = function_of(side, trial, places)
    values, tangents = side.lib.func.jvp(function, tuple(primals), tuple((3 * each).cos() for each in primals))
    return [tangent for value, tangent in zip(values, tangents, strict=True) if value.dtype.to_real().is_floating_point]


def differences(side: Side, trial: Trial, places: list[int]) -> list[Any]:
    sides = []
    for step in STEP, -STEP:
        function, primals = function_of(side, trial, places)
        sides.append(function(*[each + step * (3 * each).cos() for each in primals]))
    return [(a - b) / (2 * STEP) for a, b in zip(*sides, strict=True) if a.dtype.to_real().is_floating_point]


def check_jvp(trial: Trial, options: Any) -> bool:
    """Some of PyTorch's tangents are wrong, and differences mean nothing at a corner, so either may vouch for ours."""
    places = [at for at, each in enumerate(trial.args) if isinstance(each, torch.Tensor) and each.is_floating_point()]
    try:
        theirs = pushed(Side(torch, "cpu"), trial, places) if is_comparable(trial, options) else []
    except Exception:
        return False
    if not theirs:
        return False
    side = Side(rushlight, options.device)
    ours = pushed(side, trial, places)
    try:
        compare(trial.entry.name, ours, theirs, layout=False, values=True)
    except Mismatch:
        with contextlib.suppress(AssertionError):
            rushlight.testing.assert_close(ours, differences(side, trial, places), rtol=1e-5, atol=1e-6, equal_nan=True)
            return True
        raise
    return True
