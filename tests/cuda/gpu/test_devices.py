import io
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight as torch
from rushlight import cuda


def test_tensors_move_and_print():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).cuda()
    assert (x.device, x.is_cuda, x.get_device()) == (torch.device("cuda:0"), True, 0)
    assert x.cuda() is x
    assert repr(x[0]) == "tensor([1., 2.], device='cuda:0')"
    assert x.T.to("cpu", torch.float64).tolist() == [[1, 3], [2, 4]]
    assert (x * torch.tensor(2.0)).tolist() == [[2, 4], [6, 8]]
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        x + torch.ones(2)
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        x.numpy()


def test_the_hardware_is_described():
    found = cuda.get_device_properties(0)
    assert (cuda.get_device_name(), cuda.get_device_capability("cuda:0")) == (found.name, (found.major, found.minor))
    assert 0 < cuda.mem_get_info()[0] <= found.total_memory
    assert cuda.is_initialized()
    with pytest.raises(ValueError, match="Expected a cuda device"):
        cuda.synchronize("cpu")
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        cuda.set_device(cuda.device_count())


def test_each_thread_has_a_current_device(second_gpu):
    def product():
        x = torch.tensor([[2.0]], device="cuda")
        return x.device.index, (x @ x).item()

    with cuda.device(second_gpu), ThreadPoolExecutor(1) as other:
        assert (product(), other.submit(product).result()) == ((1, 4), (0, 4))
    assert cuda.current_device() == 0


def test_work_alternates_between_devices(second_gpu):
    x = torch.tensor([1.0, 2.0], device="cuda")
    y = (x + x).to(second_gpu)
    assert (x + (y + y).to("cuda:0")).tolist() == [5, 10]


def test_checkpoints_remember_the_device():
    file = io.BytesIO()
    torch.save({"x": torch.tensor([1.0, 2.0], device="cuda")}, file)
    for location, device in (None, "cuda:0"), ("cpu", "cpu"), ({"cuda:0": "cpu"}, "cpu"):
        x = torch.load(io.BytesIO(file.getvalue()), map_location=location)["x"]
        assert (str(x.device), x.tolist()) == (device, [1, 2])


def test_a_zero_divisor_is_raised_by_the_next_transfer():
    quotient = torch.tensor([1], device="cuda") // torch.tensor([0], device="cuda")
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        quotient.item()


def test_a_seed_repeats_the_stream_and_leaves_the_hosts_alone():
    torch.manual_seed(3)
    host, first, state = torch.get_rng_state(), torch.rand(5, device="cuda"), cuda.get_rng_state()
    second = torch.rand(5, device="cuda").tolist()
    cuda.set_rng_state(state)
    assert torch.rand(5, device="cuda").tolist() == second != first.tolist()
    cuda.manual_seed(3)
    assert torch.rand(5, device="cuda").tolist() == first.tolist()
    assert torch.get_rng_state().equal(host)


def test_recomputation_draws_the_same_numbers():
    x = torch.ones(32, device="cuda", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: x * torch.rand_like(x), x, use_reentrant=False)
    y.backward(torch.ones_like(y))
    assert x.grad.tolist() == y.tolist()


def test_data_parallel_takes_inputs_from_the_host():
    model = torch.nn.DataParallel(torch.nn.Linear(2, 1)).cuda()
    assert model(torch.ones(3, 2)).is_cuda


@pytest.mark.parametrize("library", ["NVRTC", "cuBLAS", "cuSOLVER"])
def test_a_library_of_another_cuda_is_refused(counts, cupy, monkeypatch, library):
    from rushlight_cuda._backend import CudaBackend

    monkeypatch.setattr(cupy.cuda._machine.releases, library.lower(), 13)
    expected = f"CuPy is built for CUDA 12, but has loaded the {library} of CUDA 13"
    if library == "cuSOLVER":  # which is loaded when it is first needed
        with pytest.raises(RuntimeError, match=expected):
            _ = CudaBackend(torch.device("cuda:0"))._gpu.solver
    else:
        assert expected in CudaBackend.unavailable.__wrapped__(CudaBackend)
