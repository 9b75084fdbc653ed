"""Late faults on the paths that only a GPU has. tests/plugin/test_late_faults.py has the others."""

import io
import subprocess
import sys

import pytest

import rushlight as torch
from rushlight import cuda

WAITS = {
    "device": lambda _: cuda.synchronize(),
    "stream": lambda _: cuda.current_stream().synchronize(),
    "event": lambda _: cuda.current_stream().record_event().synchronize(),
    "download": lambda x: x.to("cpu", non_blocking=True),
    "dlpack": lambda x: x.__dlpack__(),
    "interface": lambda x: x.__cuda_array_interface__,
    "save": lambda x: torch.save(x, io.BytesIO()),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_bad_index_is_raised_once_and_the_device_goes_on(wait):
    x = torch.tensor([1.0, 2.0], device="cuda")
    result = x[torch.tensor([0, 7], device="cuda")]
    with pytest.raises(RuntimeError, match="index 7 is out of bounds for a dimension with size 2") as caught:
        wait(result)
    assert not isinstance(caught.value, IndexError)
    assert x[torch.tensor([-1], device="cuda")].tolist() == [2]


def test_a_zero_divisor_is_raised_by_a_copy_to_another_gpu(second_gpu):
    quotient = torch.tensor([1], device="cuda") // torch.tensor([0], device="cuda")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        quotient.to(second_gpu, non_blocking=True)


def test_a_process_that_ends_before_it_sees_a_fault_fails():
    program = "import rushlight as torch; torch.tensor([1.0, 2.0]).cuda()[torch.tensor([0, 7]).cuda()]"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 1
    assert "index 7 is out of bounds" in run.stderr


def test_blocking_launches_raise_at_the_faulty_op(monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")
    program = """if True:
        import rushlight as torch
        try:
            torch.tensor([1.0, 2.0]).cuda()[torch.tensor([0, 7]).cuda()]
        except IndexError:
            print(torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32)"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "high True\n"), run.stderr


CHECKED = {
    "Class values must be non-negative": lambda p: torch.nn.functional.one_hot(p.long(), 2),
    "Expected p_in >= 0 && p_in <= 1": torch.bernoulli,
    "probability tensor contains either": lambda p: torch.multinomial(p, 1),
}


@pytest.mark.parametrize(
    "wrapper", [lambda op: op, torch.compile, torch.compiler.capture], ids=["eager", "compile", "capture"]
)
@pytest.mark.parametrize("message", CHECKED)
def test_a_check_of_values_is_a_late_fault(counts, message, wrapper):
    op, (good, bad) = wrapper(CHECKED[message]), torch.tensor([[1.0, 0.0], [1.0, -1.0]]).cuda()
    for _ in range(140):  # after which an op has a shortcut
        op(good)
    cuda.synchronize()
    waits = counts.waits
    op(good), op(bad)
    assert counts.waits == waits
    with pytest.raises(RuntimeError, match=f"{message}.*An earlier operation"):
        cuda.synchronize()
    with pytest.raises(RuntimeError, match=f"cannot be saved.*{message}"):
        torch.save(good, io.BytesIO())
