"""The optional kernels, each written in terms of others, without cycles, and so in the end of the required ones.

A decomposition assumes neither float64 nor int64, never reads data back, and keeps the special values,
the precision and (up to a logarithm) the complexity of a native kernel.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

from rushlight._dispatch.array import Input, OutOfMemoryError, Storage, wrap
from rushlight._dispatch.decompositions import (  # noqa: F401
    activations,
    arithmetic,
    normalising,
    products,
    resampling,
    sequences,
    sparse,
    spatial,
    special,
    statistics,
    structured,
    transcendental,
)
from rushlight._dispatch.decompositions.value import FORMULAS, TAKING_HALVES, TAKING_NUMBERS, Value
from rushlight._dispatch.shortcuts import LARGE, array_classes, array_shortcut
from rushlight.plugin._backend import Backend, Launch
from rushlight.plugin._call import Call, Scalar
from rushlight.plugin._preferences import preferences


def takes_numbers(kernel: str) -> bool:
    """Whether a kernel's formula takes scalars as they are."""
    return FORMULAS.get(kernel) in TAKING_NUMBERS


def takes_halves(kernel: str) -> bool:
    """Whether a kernel's formula takes half types as they are."""
    return FORMULAS.get(kernel) in TAKING_HALVES


def decompose(call: Call) -> Launch | None:
    """A launch for a real call on inputs that its formula takes, or None if its kernel has no decomposition."""
    formula, count = FORMULAS.get(call.kernel.name), len(call.outputs)
    if formula is None:
        return None
    run = running(formula)

    def launch(*arguments: Any) -> None:
        values = [
            source if type(spec) is Scalar else wrap(Value, Storage(source, spec), spec, offset)
            for source, offset, spec in call.bind(arguments)
        ]
        run(values[:count], values[count:], call.kernel.updates, **call.attributes)

    return launch


def _in_tiles(run: Callable[..., None], outputs: list[Value], /, *arguments: Any, **attributes: Any) -> None:
    """Smaller tiles sum in another order, so they are a last resort, for a call that need not be reproducible."""
    room = outputs[0]._spec.device._backend.scratch_elements
    while room > Backend.scratch_elements and not preferences.deterministic:
        with contextlib.suppress(OutOfMemoryError):
            return run(outputs, *arguments, room=room, **attributes)
        room //= 4
    return run(outputs, *arguments, room=room, **attributes)


@functools.cache
def running(formula: Callable[..., Any]) -> Callable[..., None]:
    """A formula as a function of a call's outputs, its inputs, whether it `updates`, and its attributes."""
    parameters = inspect.signature(formula).parameters
    writes_its_output = "into" in parameters

    def run(outputs: list[Value], inputs: list[Input], updates: bool, /, **attributes: Any) -> None:
        if updates:
            formula(*outputs, *inputs, **attributes)
        elif writes_its_output:
            formula(*inputs, into=outputs if outputs[1:] else outputs[0], **attributes)
        else:
            results = formula(*(inputs or outputs), **attributes)
            for output, result in zip(outputs, results if outputs[1:] else [results], strict=True):
                output[...] = result

    shortened = array_shortcut(run, large=LARGE)
    return functools.partial(_in_tiles, shortened) if "room" in parameters else shortened


array_classes.add(Value)
