"""The optional kernels, each written in terms of others, without cycles, and so in the end of the required ones.

A decomposition assumes neither float64 nor int64, never reads data back, and keeps the special values,
the precision and (up to a logarithm) the complexity of a native kernel.
"""

from typing import Any

from rushlight._dispatch.array import Storage, wrap
from rushlight._dispatch.decompositions import arithmetic, products, special, statistics, structured, transcendental  # noqa: F401
from rushlight._dispatch.decompositions.value import FORMULAS, Value
from rushlight.plugin._backend import Launch
from rushlight.plugin._call import Call


def decompose(call: Call) -> Launch | None:
    """A launch for a real, uniform call on at least 32-bit types, or None if its kernel has no decomposition."""
    formula, count = FORMULAS.get(call.kernel.name), len(call.outputs)
    if formula is None:
        return None
    writes_its_output = "into" in formula.__annotations__

    def launch(*arguments: Any) -> None:
        values = [wrap(Value, Storage(handle, spec), spec, offset) for handle, offset, spec in call.bind(arguments)]
        if call.kernel.updates:
            formula(*values, **call.attributes)
            return
        outputs, inputs = values[:count], values[count:]
        if writes_its_output:
            formula(*inputs, into=outputs[0], **call.attributes)
            return
        results = formula(*(inputs or outputs), **call.attributes)
        for output, result in zip(outputs, results if count > 1 else [results], strict=True):
            output[...] = result

    return launch
