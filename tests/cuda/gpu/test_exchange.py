import gc
from types import SimpleNamespace

import pytest

import rushlight as torch
from rushlight import cuda


def matrix(dtype=torch.float32):
    return torch.arange(6).view(2, 3).to("cuda", dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.complex64])
def test_round_trips_share_memory(cupy, dtype):
    x = matrix(dtype).T[1:]
    described = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    routes = torch.from_dlpack(cupy.from_dlpack(x)), torch.from_dlpack(torch.to_dlpack(x)), torch.as_tensor(described)
    for y in (*routes, torch.asarray(described)):
        assert (y.data_ptr(), y.stride(), y.dtype, y.device) == (x.data_ptr(), x.stride(), dtype, x.device)


@pytest.mark.parametrize("export", [lambda array: array, lambda array: array.__dlpack__()], ids=["array", "capsule"])
def test_managed_memory_is_shared_on_its_own_gpu(cupy, export):
    cupy.cuda.runtime.setDevice(last := cuda.device_count() - 1)
    memory = cupy.cuda.malloc_managed(12)
    x = torch.from_dlpack(export(cupy.ndarray((3,), "f4", memory, (4,)))).copy_(torch.arange(3.0))
    y = torch.from_dlpack(torch.to_dlpack(x[1:]))
    assert (x.data_ptr(), x.device.index, y.device.index, y.tolist()) == (memory.ptr, last, last, [1, 2])


def test_tensor_copies_a_cuda_array():
    x = matrix()
    y = torch.tensor(SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__))
    assert (y.tolist(), y.device, y.data_ptr() == x.data_ptr()) == (x.tolist(), x.device, False)


def test_an_export_keeps_its_memory(cupy):
    array = cupy.from_dlpack(matrix())
    gc.collect()
    torch.zeros(2, 3, device="cuda")
    assert torch.from_dlpack(array).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_consumers_stream_waits_for_the_producers():
    producer, consumer = cuda.Stream(), cuda.Stream()
    with producer:
        x = matrix()
        capsule = (x + x).__dlpack__(stream=consumer.cuda_stream)
    with consumer:
        assert torch.from_dlpack(capsule)[1, 2].item() == 10
    with producer:
        interface = x.add_(x).__cuda_array_interface__
    with consumer:
        assert torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))[1, 2].item() == 10


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda address: {"data": (address, True)}, TypeError),
        (lambda address: {"typestr": ">f4"}, TypeError),
        (lambda address: {"data": (address + 1, False)}, BufferError),
        (lambda address: {"strides": (12, -4)}, BufferError),
        (lambda address: {"data": (id(address), False)}, ValueError),
    ],
)
def test_arrays_that_cannot_be_shared_are_refused(change, error):
    x = matrix()
    with pytest.raises(error):
        torch.as_tensor(SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__ | change(x.data_ptr())))


@pytest.mark.usefixtures("hardware")
def test_cupy_computes_in_a_tensors_memory(cupy):
    x = matrix()
    cupy.asarray(x)[0] += 10
    assert x[0].tolist() == [10, 11, 12]
    assert (torch.as_tensor(cupy.arange(3.0)) + 1).tolist() == [1, 2, 3]


@pytest.mark.usefixtures("hardware")
def test_pytorch_computes_in_a_tensors_memory(oracle):
    if not oracle.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = matrix(torch.bfloat16)
    theirs = oracle.from_dlpack(x).add_(1)
    assert (torch.from_dlpack(theirs) + x)[1].tolist() == [8, 10, 12]
