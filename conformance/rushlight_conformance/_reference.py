"""Asks the reference backend, on plain arrays: it never sees the layouts that the backend under test does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rushlight._base import layout
from rushlight._base.layout import Shape
from rushlight.plugin import KERNELS, Call, Device, DType, Scalar, Spec, int64
from rushlight_conformance._case import Case, HostArray, View, dtype_of

_HOST = Device("numpy")


def evaluate(case: Case, dtype: DType, arrays: Mapping[str, HostArray]) -> list[HostArray]:
    """The outputs of the case's kernel in `dtype`. `arrays` has the stored elements of all that it reads."""
    kernel, outputs, results = case.kernel, [], []
    for operand in kernel.outputs:
        role, shape = operand.dtype(dtype, int64).numpy, case.view(operand.name).shape
        results.append(arrays[operand.name].astype(role, order="C") if kernel.updates else np.empty(shape, role))
        outputs.append(_spec(results[-1], shape))
    inputs: list[Spec | Scalar] = []
    sources: list[Any] = [each.reshape(-1) for each in results]
    for operand in kernel.inputs:
        array = arrays[operand.name]
        if isinstance(case.operands[operand.name], View | str):
            inputs.append(_spec(array, case.view(operand.name).shape))
            sources.append(array.ravel())
        else:
            inputs.append(Scalar(dtype_of(array)))
            sources.append(array.item())
    _launch(Call(kernel, dtype, tuple(outputs), tuple(inputs), case.attributes, fresh=False), sources)
    return results


def convert(array: HostArray, dtype: DType) -> HostArray:
    """The array as the `copy` kernel converts it."""
    if array.dtype == dtype.numpy:
        return array
    result = np.empty(array.shape, dtype.numpy)
    call = Call(KERNELS["copy"], dtype, (_spec(result, array.shape),), (_spec(array, array.shape),), {}, fresh=False)
    _launch(call, [result.reshape(-1), array.ravel()])
    return result


def _spec(array: HostArray, shape: Shape) -> Spec:
    strides = layout.contiguous_strides(array.shape)
    if array.shape != shape:
        strides = layout.broadcast_strides(array.shape, strides, shape)
    return Spec(_HOST, dtype_of(array), shape, strides)


def _launch(call: Call, sources: list[Any]) -> None:
    launch = _HOST._backend.prepare(call)
    assert launch is not None, "the reference has every kernel"
    launch(*(part for source in sources for part in (source, 0)))
