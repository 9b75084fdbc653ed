"""The short ways that usual arguments take, at their edges."""

import numpy as np
import pytest

import rushlight as torch


@pytest.mark.parametrize("dtype", [None, "float32", "float64", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize(
    "data",
    [3, [True, False], [1, 2], (2.5, 3.5), [[1, 2]], [(1, 2), (3, 4)], [[[1.5], [2.5]]], [[1, 2.5]], [[], []], [[[]]]],
    ids=repr,
)
def test_lists_of_numbers(agrees, data, dtype):
    agrees(lambda lib: lib.tensor(data, dtype=dtype and getattr(lib, dtype)))


def test_numbers_beyond_the_dtype(agrees):
    agrees(lambda lib: lib.tensor([1e300, -1e300, 1e-300]))
    agrees(lambda lib: lib.tensor([2**31], dtype=lib.int32), raises=True)
    agrees(lambda lib: lib.tensor([2**63]), raises=True)
    agrees(lambda lib: lib.tensor([[1, 2], [3]]), raises=True)


def test_lists_of_tensors(agrees):
    agrees(lambda lib: lib.tensor([lib.tensor(1), lib.tensor([2.5], dtype=lib.float64)]))
    agrees(lambda lib: lib.tensor([lib.ones(1), lib.ones(2)]), raises=True)


@pytest.mark.parametrize("join", ["cat", "stack"])
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 0, 1, 1), (1, 1, 1, 1)])
def test_many_alike_are_joined(agrees, join, dim, shape):
    def program(lib):
        parts = [lib.randn(shape).contiguous(memory_format=lib.channels_last).requires_grad_() for _ in range(20)]
        joined = getattr(lib, join)(parts, dim)
        return joined, lib.autograd.grad(joined, parts, lib.rand(joined.shape))

    agrees(program)


def test_arrays_of_one_layout_differ_in_alignment_and_access():
    memory = np.zeros(17, np.uint8)
    torch.from_numpy(memory[:16].view(np.float32)).fill_(1)
    assert memory[:16].view(np.float32).tolist() == [1] * 4
    with pytest.raises(ValueError, match="not aligned"):
        torch.from_numpy(memory[1:].view(np.float32))
    assert not torch.from_numpy(np.frombuffer(bytes(16), np.float32)).numpy().flags.writeable


def test_a_list_leaves_the_memory_private():
    x = torch.arange(6).view(2, 3)
    assert x.T[1:].tolist() == [[1, 4], [2, 5]]
    assert x.untyped_storage().resizable()


def test_factories_follow_the_defaults():
    def made():
        return {(each.dtype, each.device.type) for each in (torch.empty(16), torch.rand(16), torch.randn(16))}

    assert made() == {(torch.float32, "cpu")}
    with torch.device("meta"):
        assert made() == {(torch.float32, "meta")}
    torch.set_default_dtype(torch.float64)
    try:
        assert made() == {(torch.float64, "cpu")}
    finally:
        torch.set_default_dtype(torch.float32)
