"""Conjugate and negative views are operands like any other, and are results only where PyTorch's are."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import torch

import rushlight
from sweeps.trials import Side, Trial
from sweeps.values import (
    RANDOM,
    Mismatch,
    has_known_values,
    require_close,
)


class Flipped(Side):
    """Gives every so many inputs the same values as before, in a conjugate view or else a negative one."""

    def __init__(self, lib: Any, device: str, every: int) -> None:
        super().__init__(lib, device)
        self.turns = itertools.cycle([True] + [False] * (every - 1))

    def adopt_tensor(self, source: torch.Tensor) -> Any:
        if source.dtype not in (torch.float32, torch.float64, torch.complex64, torch.complex128) or not next(
            self.turns
        ):
            return super().adopt_tensor(source)
        plain = source.detach().resolve_conj().resolve_neg()
        flat = super().adopt_tensor(torch.empty(0, dtype=plain.dtype).set_(plain.untyped_storage()))
        step = 1 if plain.is_complex() else 2
        flat = flat.conj_physical().conj() if plain.is_complex() else self.lib.complex(flat, -flat).conj().imag
        strides = [step * each for each in plain.stride()]
        result = flat.as_strided(tuple(plain.shape), strides, step * plain.storage_offset() + step - 1)
        if source.requires_grad:
            self.leaves.append(result.requires_grad_())
        return result


def check(trial: Trial, options: Any) -> bool:
    name, compared = trial.entry.name, False
    for side in Side, functools.partial(Flipped, every=1), functools.partial(Flipped, every=2):
        oracle, subject, plain = side(torch, "cpu"), side(rushlight, options.device), Side(rushlight, options.device)
        if (want := oracle.attempt(trial, options.grad)) is None:
            continue
        got, compared = subject.run(trial, options.grad), True
        grads = [[leaf.grad for leaf in each.leaves] for each in (subject, oracle)]
        for ours, theirs in zip(*(grads if options.grad else (got, want)), strict=True):
            if _is_flipped(ours) and not _is_flipped(theirs):
                raise Mismatch("the result is a conjugate or negative view")
        # Its own values are the standard, as PyTorch misreads some such views.
        if has_known_values(name, options) and not name.startswith("as_strided") and not RANDOM.search(name):
            for ours, right in zip(got, plain.run(trial, options.grad), strict=True):
                require_close(ours, right)
    return compared


def _is_flipped(value: Any) -> bool:
    return hasattr(value, "is_conj") and (value.is_conj() or value.is_neg())
