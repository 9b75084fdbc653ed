"""An op and its gradient give eager's result when compiled, and when replayed on other values than were recorded."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

import rushlight
from rushlight._dispatch import deferring
from sweeps.transforms import function_of
from sweeps.trials import Side, Trial
from sweeps.values import has_known_values

READS_VALUES = "reads the values of a tensor to the host"


def outcomes(wrap: Callable[..., Any], trial: Trial, options: Any) -> list[Any]:
    places = [at for at, each in enumerate(trial.args) if isinstance(each, torch.Tensor)]
    rushlight.manual_seed(0)
    function, first = function_of(Side(rushlight, options.device), trial, places)

    def step(*tensors: Any) -> list[Any]:
        leaves = [each.detach().requires_grad_(options.grad and each.is_floating_point()) for each in tensors]
        results = function(*[each.clone() for each in leaves])
        if tracked := [each for each in results if each.requires_grad]:
            rushlight.autograd.backward(tracked, [each.detach().cos() for each in tracked])
        return [each.detach() for each in results] + [each.grad for each in leaves]

    run = wrap(step)
    return [run(*[each * scale if each.is_floating_point() else each for each in first]) for scale in (1, 1, 1, 0.75)]


def check(trial: Trial, options: Any) -> bool:
    if not has_known_values(trial.entry.name, options):
        return False
    try:
        eager = outcomes(lambda function: function, trial, options)
    except Exception:
        return False
    rushlight.compiler.reset()
    deferring.least[0] = 0
    for policy in rushlight.compile, rushlight.capture:
        try:
            rushlight.testing.assert_close(outcomes(policy, trial, options), eager, equal_nan=True)
        except RuntimeError as error:
            if policy is rushlight.compile or READS_VALUES not in str(error):
                raise
    return True
