"""These tests need a GPU, or the emulator on PYTHONPATH."""

import pytest

import rushlight as torch


@pytest.fixture(autouse=True)
def _gpu():
    try:
        torch.cuda.init()
    except RuntimeError as error:
        if torch.cuda.is_available():
            raise
        pytest.skip(str(error))
    yield
    torch.cuda.synchronize()
    torch.accelerator.forget_faults()


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def counts(cupy):
    """What the emulator has seen: `waits` of the host, `loads` of kernels and the `last_compute_type` of cuBLAS."""
    if not hasattr(cupy, "EMULATED"):
        pytest.skip("only the emulator counts calls")
    return cupy.cuda._machine.counts


@pytest.fixture
def hardware(cupy):
    if hasattr(cupy, "EMULATED"):
        pytest.skip("the emulator will not do")


@pytest.fixture
def second_gpu():
    if torch.cuda.device_count() < 2:
        pytest.skip("there is only one GPU")
    return torch.device("cuda:1")


@pytest.fixture
def same():
    """`same(program)` compares `program(device)` on the GPU and on the host."""

    def check(program, **tolerances):
        found, wanted = program("cuda"), program("cpu")
        torch.testing.assert_close(found, wanted, check_device=False, equal_nan=True, **tolerances)

    return check
