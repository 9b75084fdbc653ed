"""Under autocast, results have PyTorch's dtypes and gradients, and are about as close to float32's as PyTorch's are."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import torch

import rushlight
from sweeps.trials import Side, Trial
from sweeps.values import RANDOM, SIGN_NOT_UNIQUE, UNINITIALISED, Mismatch, as_array, compare

HALVED = {"float32": (), "bfloat16": range(100), "first in bfloat16": (0,), "first in float32": range(1, 100)}
"""Which of the floating-point inputs are in bfloat16."""


WHOLE = {"cov", "corrcoef", "linalg.matrix_power", "linalg.pinv", "nn.functional.affine_grid"}
"""PyTorch rounds the products inside these, and so their results."""

BY_PROCESSOR = set() if torch.ops.mkldnn._is_mkldnn_bf16_supported() else {"nn.LSTM"}
"""Where oneDNN lacks bfloat16, PyTorch takes another path for these, with other dtypes. Ours never differ."""


class Mixed(Side):
    def __init__(self, lib: Any, device: str, halved: Any, enabled: bool = True) -> None:
        super().__init__(lib, device)
        self.halved, self.enabled, self.count = halved, enabled, itertools.count()

    def adopt_tensor(self, source: torch.Tensor) -> Any:
        result = super().adopt_tensor(source)
        if source.dtype is not torch.float32 or next(self.count) not in self.halved:
            return result
        return result.bfloat16() if self.enabled else result.bfloat16().float()

    def forward(self, trial: Trial) -> list[Any]:
        with self.lib.autocast("cpu", enabled=self.enabled):
            return super().forward(trial)


def check(trial: Trial, options: Any) -> bool:
    name, compared = trial.entry.name, False
    # An empty matrix slips past PyTorch's check of dtypes.
    if name in WHOLE | BY_PROCESSOR or any(isinstance(each, torch.Tensor) and not each.numel() for each in trial.args):
        return False
    for inputs, halved in HALVED.items():
        if (want := Mixed(torch, "cpu", halved).attempt(trial, options.grad)) is None:
            continue
        try:
            got, compared = Mixed(rushlight, "cpu", halved).run(trial, options.grad), True
            compare(name, got, want, False, False)
            exact = Mixed(torch, "cpu", halved, False).attempt(trial, options.grad)
            if exact and not (UNINITIALISED.search(name) or RANDOM.search(name) or name in SIGN_NOT_UNIQUE):
                for each in zip(got, want, exact, strict=True):
                    _require_as_close(*each)
        except Exception as error:
            raise Mismatch(f"{inputs}: {type(error).__name__}: {error}") from error
    return compared


def _require_as_close(ours: Any, theirs: Any, exact: Any) -> None:
    if not (isinstance(exact, torch.Tensor) and exact.is_floating_point() and exact.shape == theirs.shape):
        return
    right = as_array(exact)
    finite = np.isfinite(right) & np.isfinite(as_array(theirs))
    error, allowed = (abs(as_array(each) - right)[finite].max(initial=0) for each in (ours, theirs))
    if not error <= 4 * allowed + 0.02 * max(abs(right[finite]).max(initial=0), 1):
        raise Mismatch(f"an error of {error:.3g}, where PyTorch has {allowed:.3g}")
