"""ONNX Runtime gives rushlight's results for an exported call: as it is, and with every axis dynamic that can be.

A refusal counts as a disagreement, so that it shows.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

import rushlight
from rushlight.utils._pytree import tree_flatten, tree_unflatten
from sweeps.trials import Side, Trial, flatten
from sweeps.values import Mismatch


def check(trial: Trial, options: Any) -> bool:
    if not (found := as_model(trial)):
        return False
    model, inputs = found
    compare(rushlight.onnx.export(model, inputs), model, inputs)
    return True


def check_dynamic(trial: Trial, options: Any) -> bool:
    if not (found := as_model(trial)):
        return False
    model, inputs = found
    marks = [[rushlight.export.Dim.AUTO] * each.ndim for each in inputs]
    program, choices = rushlight.onnx.export(model, inputs, dynamic_shapes=marks), random.Random(options.seed)
    declared = [each.type.tensor_type.shape.dim for each in program.model_proto.graph.input]
    for _ in range(6):
        growth = {}
        resized = list(inputs)
        for position, dims in enumerate(declared):
            for axis, dim in enumerate(dims):
                if dim.dim_param and (size := inputs[position].shape[axis]):
                    length = max(size + growth.setdefault(size, choices.randint(-3, 14)), 1)
                    resized[position] = resized[position].index_select(axis, rushlight.arange(length) % size)
        if gives_results(model, resized):
            compare(program, model, resized)
    return True


def as_model(trial: Trial) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """A function of a trial's tensors, and those; unless it fails, is random, or is of no dtype that a graph has."""
    side = Side(rushlight, "cpu")
    if trial.form not in ("function", trial.entry.name + "_") or side.attempt(trial, False) is None:
        return None
    if "empty" in trial.entry.name or not rushlight.get_rng_state().equal(rushlight.manual_seed(7).get_state()):
        return None
    leaves, structure = tree_flatten(side.start(trial))

    def model(*tensors: Any) -> list[Any]:
        supply = (each.clone() for each in tensors)
        args, kwargs = tree_unflatten(
            [next(supply) if rushlight.is_tensor(each) else each for each in leaves], structure
        )
        return [each for each in flatten(trial.call(side, *args, **kwargs)) if rushlight.is_tensor(each)]

    inputs = tuple(filter(rushlight.is_tensor, leaves))
    if not gives_results(model, inputs) or any(each.is_complex() for each in (*inputs, *model(*inputs))):
        return None
    return model, inputs


def gives_results(model: Callable[..., Any], inputs: Any) -> bool:
    try:
        return bool(model(*inputs))
    except Exception:
        return False


def compare(program: Any, model: Callable[..., Any], inputs: Any) -> None:
    shapes = [list(each.shape) for each in inputs]
    for got, want in zip(program(*inputs), model(*inputs), strict=True):
        if got.dtype is not want.dtype or got.squeeze().shape != want.squeeze().shape:
            raise Mismatch(f"{got.dtype}{list(got.shape)} is not {want.dtype}{list(want.shape)}, for {shapes}")
        tolerance = 2e-2 if want.dtype.itemsize == 2 else 2e-4
        pair = (each.squeeze().double().numpy() for each in (got, want))
        if not np.allclose(*pair, tolerance, tolerance, equal_nan=True):
            raise Mismatch(f"other values for {shapes}")
