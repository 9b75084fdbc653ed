"""The optional kernels, each written in terms of others, without cycles, and so in the end of the required ones.

A decomposition assumes neither float64 nor int64, never reads data back, and keeps the special values,
the precision and (up to a logarithm) the complexity of a native kernel.
"""

import inspect
from typing import Any

from rushlight._dispatch.array import Storage, wrap
from rushlight._dispatch.decompositions import (  # noqa: F401
    activations,
    arithmetic,
    normalising,
    optimisers,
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
from rushlight._dispatch.decompositions.value import FORMULAS, TAKING_NUMBERS, Value
from rushlight.plugin._backend import Launch
from rushlight.plugin._call import Call, Scalar


def takes_numbers(kernel: str) -> bool:
    """Whether a kernel's formula takes scalars as they are."""
    return FORMULAS.get(kernel) in TAKING_NUMBERS


def decompose(call: Call) -> Launch | None:
    """A launch for a real call on converted inputs of at least 32 bits, or None if its kernel has no decomposition."""
    formula, count = FORMULAS.get(call.kernel.name), len(call.outputs)
    if formula is None:
        return None
    writes_its_output = "into" in inspect.signature(formula).parameters

    def launch(*arguments: Any) -> None:
        values = [
            source if type(spec) is Scalar else wrap(Value, Storage(source, spec), spec, offset)
            for source, offset, spec in call.bind(arguments)
        ]
        if call.kernel.updates:
            formula(*values, **call.attributes)
            return
        outputs, inputs = values[:count], values[count:]
        if writes_its_output:
            formula(*inputs, into=outputs if count > 1 else outputs[0], **call.attributes)
            return
        results = formula(*(inputs or outputs), **call.attributes)
        for output, result in zip(outputs, results if count > 1 else [results], strict=True):
            output[...] = result

    return launch
