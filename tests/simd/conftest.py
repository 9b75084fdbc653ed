import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from rushlight.plugin import KERNELS, Call, Device, Scalar, Spec, from_numpy_dtype

if os.environ.get("RUSHLIGHT_REQUIRE_C"):
    import rushlight_simd._native as _native
else:
    try:
        import rushlight_simd._native as _native
    except ModuleNotFoundError:
        _native, collect_ignore_glob = None, ["*"]


@pytest.fixture
def native():
    """The extension. Its settings are put back afterwards."""
    backend = Device("simd")._backend
    instruction_set, threads = _native.get_instruction_set(), backend.get_num_threads()
    yield _native
    _native.set_instruction_set(instruction_set)
    backend.set_num_threads(threads)


@pytest.fixture(params=_native.instruction_sets() if _native else [])
def instruction_set(request, native):
    native.set_instruction_set(request.param)


@pytest.fixture(scope="session")
def launch():
    """Runs a kernel, unlowered, from NumPy arrays of any layout and scalars into `out`, and returns that.

    `out` is a tuple for a kernel with several outputs.
    """

    def launch(name, out, *inputs, dtype=None, device="simd", **attributes):
        device, kernel = Device(device), KERNELS[name]
        outputs = out if isinstance(out, tuple) else (out,)
        dtype = dtype or next(
            from_numpy_dtype(np.asarray(given).dtype)
            for given, operand in zip(outputs + inputs, kernel.outputs + kernel.inputs, strict=True)
            if operand.role == "T"
        )
        specs, arguments = [], []
        for given in outputs + inputs:
            if isinstance(given, np.generic):
                specs.append(Scalar(from_numpy_dtype(given.dtype)))
                arguments += given.item(), 0
                continue
            strides = tuple(stride // given.itemsize for stride in given.strides)
            specs.append(Spec(device, from_numpy_dtype(given.dtype), given.shape, strides))
            bits = given.view(f"V{given.itemsize}")
            flat = np.lib.stride_tricks.as_strided(bits, (specs[-1].span,), (given.itemsize,)).view(given.dtype)
            arguments += device._backend.adopt(flat), 0
        written, read = tuple(specs[: len(outputs)]), tuple(specs[len(outputs) :])
        prepared = device._backend.prepare(Call(kernel, dtype, written, read, attributes, fresh=False))
        if prepared is None:
            raise NotImplementedError(f"{device} declines {name} for {dtype}")
        prepared(*arguments)
        return out

    return launch


@pytest.fixture(scope="session")
def python():
    """Runs a program in a new interpreter, where `backend` is that of `cpu`, and returns what it printed."""

    def python(program, before="", **environment):
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("OMP_NUM_THREADS", "RUSHLIGHT_SIMD")
        }
        start = "from rushlight.plugin import *\nbackend = Device('cpu')._backend"
        source = "\n".join([before, start, textwrap.dedent(program)])
        done = subprocess.run(
            [sys.executable, "-c", source], env=inherited | environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return (done.stderr + done.stdout).strip()

    return python
