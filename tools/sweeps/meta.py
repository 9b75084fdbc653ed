"""What PyTorch can do on `meta` gives the shapes and dtypes that it gives on the CPU, and takes no random number."""

from __future__ import annotations

from typing import Any

import torch

import rushlight
from sweeps.trials import Side, Trial
from sweeps.values import Mismatch, compare


def check(trial: Trial, options: Any) -> bool:
    want = Side(torch, "cpu").attempt(trial, options.grad)
    if want is None or Side(torch, "meta").attempt(trial, options.grad) is None:
        return False
    with rushlight.device("meta"):
        got = Side(rushlight, "meta").run(trial, options.grad)
    compare(trial.entry.name, got, want, not options.grad, False)
    if not rushlight.get_rng_state().equal(rushlight.Generator().manual_seed(7).get_state()):
        raise Mismatch("the CPU's stream has advanced")
    return True
