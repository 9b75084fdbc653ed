"""Runs an exported model in ONNX Runtime, and compares it with the trials."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import HALVES
from rushlight.onnx._program import ONNXProgram
from rushlight.onnx._trials import Trial, Trials, sampled
from rushlight.onnx.errors import OnnxExporterError, OnnxExporterWarning, SymbolicValueError

# As shares of the largest result. They are to tell another computation from another rounding.
_TOLERANCE, _HALF_TOLERANCE, _NOISE = 2e-3, 5e-2, 1e-6
_MOST_FLIPPED = 0.01
"""The share of integers that may differ, since rounding decides a near tie."""


def verify(program: ONNXProgram, trials: Trials, typical: Trial, checks: Sequence[Trial]) -> None:
    """Refuse a program that gives other results than a trial, or that is not known to follow one with other steps."""
    obstacle = _obstacle(program, typical)
    for trial in checks:
        where = f"at {trials.described(trial.point)}" if trial.point else "for the examples"
        is_odd, is_tiny = trial.trace.outline != typical.trace.outline, min(trial.point, default=2) < 2
        if obstacle:
            is_alike = [each.name for each in trial.trace.steps] == [each.name for each in typical.trace.steps]
            fault = None if is_alike or is_tiny else f"cannot be checked, because {obstacle}"
        else:
            try:
                fault = _fault(program._session.run(None, program._feeds(trial.inputs)), trial)
            except Exception as error:  # ONNX Runtime's have no common base
                fault = f"fails: {error}"
                if (
                    is_odd and is_tiny and trial is not trials.example
                ):  # which is no wrong number, at a size seldom used
                    warnings.warn(f"{where}, the exported model {fault}", OnnxExporterWarning, stacklevel=5)
                    continue
        if fault and is_odd:
            raise SymbolicValueError(
                f"cannot export to ONNX: {where} the model does other work than at {trials.described(typical.point)}, "
                f"from {typical.trace.first_difference(trial.trace)} on, and the graph {fault}. Make the axis static, "
                "or bound it with Dim(min=..., max=...)."
            )
        if fault:
            raise OnnxExporterError(f"cannot export to ONNX: {where} the graph {fault}")


def _obstacle(program: ONNXProgram, trial: Trial) -> str | None:
    """Why the program cannot be run here, if it cannot."""
    try:
        program.initialize_inference_session()
    except ModuleNotFoundError as error:
        return str(error)
    except Exception as error:  # it lacks an operator for some dtype, or the opset, which another runtime may have
        return f"ONNX Runtime cannot load it ({error})"
    arrays = *program._feeds(trial.inputs).values(), *[each.values for each in trial.results]
    return (
        "ONNX Runtime takes no bfloat16 from NumPy" if any(each.dtype.name == "bfloat16" for each in arrays) else None
    )


def _fault(found: Sequence[NDArray[Any]], trial: Trial) -> str | None:
    is_random = any(each.name == "random" for each in trial.trace.steps)
    tolerance = _HALF_TOLERANCE if any(each.dtype in HALVES for each in trial.trace.steps) else _TOLERANCE
    if len(found) != len(trial.results):
        return f"gives {len(found)} results in place of {len(trial.results)}"
    for position, (ours, theirs) in enumerate(zip(found, trial.results, strict=True)):
        # A model that squeezes has no one rank.
        if list(ours.squeeze().shape) != [each for each in theirs.shape if each != 1]:
            return f"gives result {position} the shape {ours.shape} in place of {theirs.shape}"
        if not (is_random or _agree(sampled(ours).values, theirs.values, tolerance)):
            return f"gives other values for result {position}"
    return None


def _agree(ours: NDArray[Any], theirs: NDArray[Any], tolerance: float) -> bool:
    if theirs.dtype.kind != "f":
        return bool(np.count_nonzero(ours != theirs) <= _MOST_FLIPPED * theirs.size)
    scale = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    return np.allclose(ours.astype(float), theirs.astype(float), 0, tolerance * scale + _NOISE, equal_nan=True)
