"""Results, gradients and errors are PyTorch's."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch

import rushlight
from sweeps.trials import Side, Trial, bare

UNINITIALISED = re.compile(r"empty|^resize_")
RANDOM = re.compile(
    r"rand|normal$|uniform|bernoulli|multinomial|cauchy|^exponential|geometric|dropout|rrelu|fractional|attention",
    re.IGNORECASE,
)
# PyTorch's own bfloat16 result is far from the correctly rounded one.
POOR_ORACLE = re.compile(r"matrix_exp|addbmm|conv_transpose|grid_sample|multi_head_attention|histc")
INDICES_NOT_UNIQUE = {"topk", "mode", "kthvalue", "median", "nanmedian"}
SIGN_NOT_UNIQUE = {"svd", "qr", "linalg.svd", "linalg.qr", "linalg.eig", "linalg.eigh"}
VIEWS = set(
    "view view_as reshape reshape_as expand expand_as broadcast_to permute transpose t T mT movedim "
    "squeeze unsqueeze flatten unflatten narrow select diagonal unfold split chunk unbind "
    "tensor_split as_strided real imag view_as_real view_as_complex".split()
)
TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}


class Mismatch(Exception):
    """The two libraries disagree."""


def as_array(tensor: Any) -> np.ndarray:
    narrow = bare(tensor.dtype) in ("float16", "bfloat16")
    return (tensor.float() if narrow else tensor).numpy(force=True)


def compare(name: str, got: list[Any], want: list[Any], layout: bool, values: bool) -> None:
    if len(got) != len(want):
        raise Mismatch(f"{len(got)} outputs, expected {len(want)}")
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            if type(ours) is not type(theirs) or (ours != theirs and theirs == theirs):
                raise Mismatch(f"{ours!r}, expected {theirs!r}")
            continue
        kind, expected = (bare(ours.dtype), tuple(ours.shape)), (bare(theirs.dtype), tuple(theirs.shape))
        if kind != expected:
            raise Mismatch(f"{kind}, expected {expected}")
        if layout and theirs.is_contiguous() and not ours.is_contiguous():
            raise Mismatch("the result is not contiguous")
        is_view = layout and theirs.numel() and theirs._base is not None and name in VIEWS
        steps = zip(theirs.shape, ours.stride(), theirs.stride(), strict=True)
        if is_view and any(n > 1 and a != b for n, a, b in steps):
            raise Mismatch(f"strides {ours.stride()}, expected {theirs.stride()}")
        if not values or (name in INDICES_NOT_UNIQUE and index and layout):
            continue
        a, b = as_array(ours), as_array(theirs)
        if name in SIGN_NOT_UNIQUE:
            a, b = abs(a), abs(b)
        inexact = theirs.is_floating_point() or theirs.is_complex()
        tolerance = TOLERANCE.get(expected[0], 1e-7)
        same = np.isclose(a, b, tolerance, tolerance, equal_nan=True) if inexact else a == b
        if not same.all():
            raise Mismatch(f"values {a[~same][:3]}, expected {b[~same][:3]}")


def has_known_values(name: str, options: Any) -> bool:
    return not (
        UNINITIALISED.search(name)
        or (options.dtype == "bfloat16" and POOR_ORACLE.search(name))
        or (options.device.startswith("cuda") and RANDOM.search(name))
    )


def check(trial: Trial, options: Any) -> bool:
    if (want := Side(torch, "cpu").attempt(trial, options.grad)) is None:
        return False
    name, got = trial.entry.name, Side(rushlight, options.device).run(trial, options.grad)
    compare(name, got, want, not options.grad, has_known_values(name, options))
    return True


def check_error(trial: Trial, options: Any) -> bool:
    try:
        Side(torch, "cpu").forward(trial)
    except Exception as oracle:
        # What PyTorch merely lacks a kernel for may work here.
        if not isinstance(oracle, trial.error) or re.search("not implemented|not supported", str(oracle)):
            return False
        if options.device == "meta" and Side(torch, "meta").attempt(trial, False) is not None:
            return False
        ours = Side(rushlight, options.device)
        ours.function(trial.entry)
        try:
            ours.forward(trial)
        except trial.error:
            return True
        raise Mismatch(f"no {trial.error.__name__}: {oracle}") from None
    return False


def require_close(got: Any, want: Any, tolerance: float = 1e-4) -> None:
    """Compare the values of two results, from either library."""
    a, b = (as_array(each) if hasattr(each, "dtype") else np.array(each) for each in (got, want))
    if a.shape != b.shape:
        raise Mismatch(f"shape {a.shape}, expected {b.shape}")
    same = np.isclose(a, b, tolerance, tolerance, equal_nan=True) if a.dtype.kind in "fc" else np.array(a == b)
    if not same.all():
        raise Mismatch(f"values {a[~same][:3]}, expected {b[~same][:3]}")
