"""Plans Fourier transforms. cuFFT works on a temporary, since it wants its rows aligned and without gaps."""

from __future__ import annotations

import math
from typing import Any

from rushlight.plugin import Call, Launch, Spec
from rushlight_cuda._elementwise import copy_rows
from rushlight_cuda._geometry import row_major
from rushlight_cuda._gpu import Gpu, Planner
from rushlight_cuda._packing import INT_LIMIT, Row, core_size, scalar_row


def _transform(gpu: Gpu, call: Call) -> Launch | None:
    (out,), (x,), (role,), n = call.outputs, call.inputs, call.input_dtypes, core_size(call, "n")
    assert isinstance(x, Spec)
    if max(x.numel, out.numel) >= INT_LIMIT:
        return None
    rows, to_real = math.prod(x.shape[:-1]), not out.dtype.is_complex
    name, transforms = "ifft" if call.attributes.get("inverse") else call.kernel.name, gpu.transforms
    load = copy_rows(gpu, x.shape, Row("", role, role, row_major(x.shape)), Row("", x.dtype, role, x.strides))
    target, results = (Row("", out.dtype, out.dtype, strides) for strides in (out.strides, row_major(out.shape)))
    store = copy_rows(gpu, out.shape, target, results)
    # cuFFT leaves the result undefined unless these imaginary parts are 0: of the first element, and of the n / 2-th.
    ends = rows, 2 - n % 2
    parts = Row("", out.dtype, out.dtype, (2 * x.shape[-1], n))
    clear = copy_rows(gpu, ends, parts, scalar_row("", out.dtype, ends)) if to_real else None

    def launch(*given: Any) -> None:
        source = gpu.memory.allocate(role, x.numel)
        load(source, 0, *given[2:])
        if clear:
            clear(source, 1, 0.0, 0)
        store(*given[:2], transforms.run(name, source, rows, x.shape[-1], n), 0)

    return launch


PLANNERS: dict[str, Planner] = dict.fromkeys(["fft", "rfft", "irfft"], _transform)
