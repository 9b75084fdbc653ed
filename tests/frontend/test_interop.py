import gc
import sys
import weakref
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rushlight as torch
from rushlight._ops.memory.dlpack import _open

DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("share", [torch.from_numpy, torch.as_tensor, torch.asarray, torch.from_dlpack])
def test_memory_is_shared_with_numpy_both_ways(share, name):
    array = np.zeros((3, 4), name)
    tensor = share(array[1:, ::2].T)
    tensor.fill_(1)
    assert array.astype(bool).tolist() == [[False] * 4, [True, False] * 2, [True, False] * 2]
    for exported in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert exported.strides == array[1:, ::2].T.strides
        assert np.shares_memory(exported, array)


@pytest.mark.parametrize("name", [*DTYPES, "bfloat16"])
def test_dlpack_with_pytorch(oracle, name):
    ours = torch.zeros(2, 3, dtype=getattr(torch, name))[:, 1:]
    theirs = oracle.from_dlpack(ours)
    theirs.fill_(1)
    assert (theirs.dtype, theirs.stride()) == (getattr(oracle, name), (3, 1))
    assert ours.tolist() == theirs.tolist()
    for source in (theirs, oracle.to_dlpack(theirs)):
        back = torch.from_dlpack(source)
        assert (back.dtype, back.data_ptr()) == (ours.dtype, ours.data_ptr())
        back.zero_()


@pytest.mark.parametrize("device_type", [3, 11], ids=["CUDA", "ROCm"])
def test_dlpack_takes_pinned_memory_as_the_hosts(device_type):
    array = np.arange(3.0)

    def export(**request):
        capsule = array.__dlpack__(**request)
        _open(capsule)[0].device_type = device_type
        return capsule

    for source in SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (device_type, 0)), export():
        x = torch.from_dlpack(source)
        assert (x.device.type, x.data_ptr(), x.__dlpack_device__()) == ("cpu", array.ctypes.data, (1, 0))


def test_a_tensor_of_pytorch_is_not_asked_to_override(oracle):
    with torch.autocast("cpu"):
        assert torch.from_dlpack(oracle.ones(2)).tolist() == [1, 1]
    with pytest.raises(TypeError):
        torch.add(torch.ones(2), oracle.ones(2))


def test_a_capsule_is_consumed_once():
    capsule = torch.to_dlpack(torch.ones(2))
    assert torch.from_dlpack(capsule).tolist() == [1, 1]
    for spent in (capsule, object()):
        with pytest.raises(RuntimeError, match="invalid capsule"):
            torch.from_dlpack(spent)


@pytest.mark.parametrize("export", [torch.Tensor.numpy, np.from_dlpack])
def test_an_export_keeps_pooled_memory_from_being_reused(export):
    array = export(torch.ones(100_000))
    others = [torch.zeros(100_000) for _ in range(4)]
    assert array.all()
    assert not any(other.any() for other in others)


def test_an_adopted_array_lives_as_long_as_the_tensor():
    array = np.ones(4)
    alive, tensor = weakref.ref(array), torch.from_numpy(array)[1:]
    del array
    assert alive() is not None
    del tensor
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.add_(1),
        lambda x: x.data.zero_(),
        lambda x: x.__setitem__(0, 1),
        lambda x: x.__setitem__([0], 1),
        lambda x: x.view(torch.int8).fill_(1),
        lambda x: torch.neg(x, out=x),
        lambda x: x.random_(),
        lambda x: x.untyped_storage().fill_(1),
    ],
)
def test_read_only_memory_is_never_written(write):
    data = bytes(range(4))
    with pytest.raises(RuntimeError, match="read-only"):
        write(torch.from_numpy(np.frombuffer(data, np.uint8)))
    assert list(data) == [0, 1, 2, 3]


def test_two_tensors_over_one_array_may_overlap():
    array = np.arange(100.0)
    torch.from_numpy(array[1:]).add_(torch.from_numpy(array[:-1]))
    assert array[1:].tolist() == list(range(1, 199, 2))


def test_numpy_operands_on_either_side():
    tensor, array = torch.tensor([1.0, 2.0]), np.array([3.0, 4.0], np.float32)
    for result in (tensor * array, array * tensor):
        assert isinstance(result, torch.Tensor)
        assert result.tolist() == [3, 8]
    assert isinstance(np.sqrt(tensor), torch.Tensor)


def test_frombuffer_shares_and_checks_its_range():
    data = bytearray(8)
    torch.frombuffer(data, dtype=torch.int16, count=2, offset=2).fill_(257)
    assert list(data) == [0, 0, 1, 1, 1, 1, 0, 0]
    with pytest.raises(ValueError, match="smaller"):
        torch.frombuffer(data, dtype=torch.int16, count=5)


def test_storages_are_the_memory_behind_every_view():
    tensor = torch.arange(6, dtype=torch.int16)
    storage = tensor[2:].untyped_storage()
    assert (storage.nbytes(), storage.data_ptr()) == (12, tensor.data_ptr())
    assert tensor[2:].data_ptr() == tensor.data_ptr() + 4
    tensor[2:].storage()[0] = 9
    other = torch.empty(0, dtype=torch.int16).set_(storage, 0, (2, 2), (1, 3))
    assert other.tolist() == [[9, 3], [1, 4]]
    with pytest.raises(RuntimeError, match="out of bounds"):
        other.set_(storage, 4, (3,), (1,))
    assert other.shape == (2, 2)


@pytest.mark.parametrize(
    "program",
    [
        lambda torch: [torch.FloatTensor([1, 2]), torch.LongTensor([[1.7]]), torch.BoolTensor([2]), torch.Tensor()],
        lambda torch: [tuple(torch.Tensor(2, 3).shape), tuple(torch.IntTensor(torch.Size([4])).shape)],
        lambda torch: [torch.ones(1).type(), torch.ones(1).type(torch.LongTensor), torch.ones(1).type(torch.half)],
        lambda torch: [torch.ones(1).type("torch.DoubleTensor"), torch.ones(1).long().new([1.5])],
        lambda torch: [isinstance(torch.ones(1), kind) for kind in (torch.FloatTensor, torch.LongTensor)],
        lambda torch: [repr(torch.finfo(each)) for each in (torch.half, torch.bfloat16, torch.float, torch.cdouble)],
        lambda torch: [repr(torch.iinfo(each)) for each in (torch.uint8, torch.int32, torch.int64)],
        lambda torch: [repr(torch.Size([2, 3]) + (1,)), torch.Size([2, 3]).numel(), repr(torch.ones(2, 3).shape[:1])],  # noqa: RUF005
        lambda torch: [repr(torch.device("cuda", 1)), repr(torch.float), repr(torch.ones(2, 2).max(0))],
        lambda torch: [torch.tensor([1.0, 2.0]).apply_(lambda x: x * x), torch.typename(torch.ones(1))],
    ],
)
def test_legacy_types_and_small_classes(agrees, program):
    agrees(program)


def test_a_product_with_an_array_promotes():
    for product in torch.ones(3) @ np.ones(3), np.ones(3) @ torch.ones(3):
        assert (product.item(), product.dtype) == (3, torch.float64)


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize("make", [torch.tensor, torch.as_tensor, torch.asarray])
def test_a_pandas_container_gives_its_values_in_its_dtype(make, name):
    values = np.array([[1, 0, 1], [0, 0, 1]], name)
    rows = [pd.Series(row, index=[7, 5, 6]) for row in values]
    for data, expected in (rows[0], values[0]), (rows, values), (pd.DataFrame(values), values):
        np.testing.assert_array_equal(make(data).numpy(), expected, strict=True)


def test_a_column_is_converted_as_its_numbers_are():
    assert torch.tensor(pd.Series([1, 2], dtype=object)).dtype is torch.int64
    assert torch.tensor(pd.Series([Decimal("0.1")]), dtype=torch.float64).item() == 0.1
    with pytest.raises(RuntimeError, match="without overflow"):
        torch.tensor(pd.Series([1, np.nan]), dtype=torch.int64)
    with pytest.raises(TypeError, match="not times"):
        torch.tensor(pd.to_datetime([0]))


def test_the_size_of_a_storage_counts_its_data():
    assert 4000 < sys.getsizeof(torch.zeros(1000).untyped_storage()) < 4200
