"""`out=` gets the result, and nothing else changes. A call that would lose values is refused, and changes nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import rushlight
from sweeps.trials import Side, Trial, bare
from sweeps.values import (
    Mismatch,
    as_array,
    has_known_values,
    require_close,
)

DTYPES = "bool", "uint8", "int32", "int64", "bfloat16", "float32", "float64", "complex64"
MARK = 1  # which every dtype holds

Make = Callable[[Any, Any], Any]
"""From a tensor full of marks and a result, to a view of the marks that is to be the `out` for that result."""

LAYOUTS: dict[str, Make] = {
    "strided": lambda marks, like: marks[1::2][: like.numel()].view(like.shape),
    "transposed": lambda marks, like: (
        marks[: like.numel()].view(tuple(like.shape)[::-1]).permute([*range(like.ndim)][::-1])
    ),
    "empty": lambda marks, like: marks.new_empty(0),
    "flat": lambda marks, like: marks[1 : like.numel() + 1],
    "expanded": lambda marks, like: marks[0].expand(like.shape),
}
CLOBBERING: dict[str, Make] = {
    "column": lambda marks, like: marks[1::2][: like.numel(), None],
    "short": lambda marks, like: marks[1:2],
    "long": lambda marks, like: marks[::2][: like.numel() + 1],
}
"""PyTorch resizes these over their neighbours. Here they may be refused."""


class Call:
    """A trial with an `out`. Only the last result may get another dtype, so that a refusal comes late."""

    def __init__(self, side: Side, trial: Trial, make: Make, dtype: str | None = None) -> None:
        self.results = side.forward(trial)
        dtypes = [each.dtype for each in self.results]
        dtypes[-1] = getattr(side.lib, dtype) if dtype else dtypes[-1]
        self.marks = [
            each.new_full((2 * each.numel() + 3,), MARK, dtype=kind)
            for each, kind in zip(self.results, dtypes, strict=True)
        ]
        self.outs = list(map(make, self.marks, self.results))
        self.before = [(out.shape, out.stride(), out.storage_offset()) for out in self.outs]
        args, kwargs = side.start(trial)
        self.refusal = None
        try:
            trial.call(side, *args, **kwargs, out=tuple(self.outs) if len(self.outs) > 1 else self.outs[0])
        except (RuntimeError, TypeError, ValueError) as error:
            self.refusal = error

    def require_contained(self) -> None:
        for marks, out, before in zip(self.marks, self.outs, self.before, strict=True):
            rest = marks.clone()
            if not self.refusal:
                rest.as_strided(*before).fill_(MARK)
            if not (rest == MARK).all() or (self.refusal and out.shape != before[0]):
                raise Mismatch("a refused call changed out" if self.refusal else "elements outside out changed")


def check(trial: Trial, options: Any) -> bool:
    oracle, subject = Side(torch, "cpu"), Side(rushlight, options.device)
    if trial.form != "function" or not trial.entry.supports_out or not (want := oracle.attempt(trial, False)):
        return False
    if not all(isinstance(each, torch.Tensor) for each in want) or Call(oracle, trial, LAYOUTS["empty"]).refusal:
        return False
    cases = [(case, make, None) for case, make in (LAYOUTS | CLOBBERING).items()]
    for case, make, dtype in cases + [(dtype, LAYOUTS["empty"], dtype) for dtype in DTYPES]:
        try:
            ours = Call(subject, trial, make, dtype)
            ours.require_contained()
            if not (ours.refusal and case in (*CLOBBERING, "expanded")):
                # PyTorch can write out of bounds when it is given a strange layout.
                _compare(
                    ours,
                    Call(oracle, trial, make, dtype) if dtype else None,
                    has_known_values(trial.entry.name, options),
                )
        except Mismatch as error:
            raise Mismatch(f"{case} out: {error}") from error
    _check_overlap(subject, trial, options)
    return True


def _compare(ours: Call, theirs: Call | None, values: bool) -> None:
    if ours.refusal:
        if not (theirs and theirs.refusal):
            raise Mismatch(f"refused: {ours.refusal}")
    elif theirs and theirs.refusal:
        result, out = ours.results[-1].dtype, ours.outs[-1].dtype
        if not _holds(bare(out), bare(result)) and "not implemented" not in str(theirs.refusal):
            raise Mismatch(f"{result} was cut to fit, where PyTorch says: {theirs.refusal}")
    elif values and theirs:
        if np.allclose(*(as_array(each.results[-1]) for each in (ours, theirs)), 1e-4, 1e-4, equal_nan=True):
            require_close(ours.outs[-1], theirs.outs[-1], 0.1 if ours.outs[-1].dtype is rushlight.bfloat16 else 1e-3)
    elif values:
        for out, result in zip(ours.outs, ours.results, strict=True):
            require_close(out.flatten(), result.flatten())


def _holds(wide: str, narrow: str) -> bool:
    return narrow in (wide, "bool") or (wide != "bfloat16" and np.can_cast(narrow.replace("bfloat16", "float32"), wide))


def _check_overlap(subject: Side, trial: Trial, options: Any) -> None:
    """With an input as its `out`, a call is right or refused."""
    first, *others = subject.forward(trial)
    for position in range(len(trial.args) if has_known_values(trial.entry.name, options) else 0):
        args, kwargs = subject.start(trial)
        out = args[position]
        if getattr(out, "dtype", None) is first.dtype and out.shape == first.shape:
            outs = out, *map(rushlight.empty_like, others)
            with contextlib.suppress(RuntimeError):
                trial.call(subject, *args, **kwargs, out=outs if others else out)
                for got, want in zip(outs, (first, *others), strict=True):
                    require_close(got, want)
