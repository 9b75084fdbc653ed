"""On `meta` a call has the CPU's shapes and dtypes and takes no random number, or needs values in PyTorch too."""

from __future__ import annotations

from typing import Any

import torch

import rushlight
from sweeps.trials import Side, Trial
from sweeps.values import Mismatch, compare


def check(trial: Trial, options: Any) -> bool:
    if (want := Side(torch, "cpu").attempt(trial, options.grad)) is None:
        return False
    try:
        with rushlight.device("meta"):
            got = Side(rushlight, "meta").run(trial, options.grad)
    except RuntimeError as error:
        if "meta" in str(error) and Side(torch, "meta").attempt(trial, options.grad) is None:
            return False
        raise
    compare(trial.entry.name, got, want, not options.grad, False)
    if not rushlight.get_rng_state().equal(rushlight.Generator().manual_seed(7).get_state()):
        raise Mismatch("the CPU's stream has advanced")
    return True
