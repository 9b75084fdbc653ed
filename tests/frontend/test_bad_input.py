import numpy as np
import pytest

import rushlight as torch
from rushlight.nn import functional as F


def self_containing():
    data = []
    data.append(data)
    return data


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: torch.tensor([[1, 2], [3]]), ValueError, "length 2 at dim 1"),
        (lambda: torch.tensor([[1], 2]), TypeError, "not a sequence"),
        (lambda: torch.tensor(self_containing()), ValueError, "contains itself"),
        (lambda: torch.tensor(range(10**15)), RuntimeError, "allocate"),
        (lambda: torch.tensor([[[0.0] * 10**5] * 10**5] * 10**5), RuntimeError, "allocate"),
        (lambda: torch.tensor(["a"]), ValueError, "str"),
        (lambda: torch.tensor(np.array([None])), TypeError, "object"),
        (lambda: torch.zeros([1] * 65), RuntimeError, "64"),
        (lambda: torch.zeros([1] * 64)[None], (RuntimeError, IndexError), "64"),
        (lambda: torch.zeros([2] * 200_000), RuntimeError, "64"),
        (lambda: torch.ones(1).view([2**40] * 200_000), RuntimeError, "64"),
        (lambda: torch.ones(1).repeat([1] * 200_000), RuntimeError, "64"),
        (lambda: torch.ones(1).flip([0] * 200_000), RuntimeError, "multiple times"),
        (lambda: torch.ones(1)[(...,) * 200_000], IndexError, "too many indices"),
        (lambda: torch.ones(1)[(True,) * 200_000], IndexError, "too many indices"),
        (lambda: torch.nn.GRU(1, 1, 2**40), RuntimeError, "at most 67108864 tensors or layers"),
        (lambda: torch.nn.Transformer(2, 1, 2**40), RuntimeError, "at most 67108864 tensors or layers"),
        (lambda: torch.ones(4).tensor_split(2**40), RuntimeError, "at most 67108864 tensors"),
        (lambda: torch.ones(0).chunk(2**40), RuntimeError, "at most 67108864 tensors"),
        (lambda: torch.ones(2**40, 0).unbind(), RuntimeError, "at most 67108864 tensors"),
        (lambda: torch.ones(1).expand(2**40).split(1), RuntimeError, "at most 67108864 tensors"),
        (lambda: F.interpolate(torch.ones(1, 1, 2), 2**50), torch.OutOfMemoryError, "bytes"),
        (lambda: F.adaptive_max_pool1d(torch.ones(1, 1, 2), 2**50), torch.OutOfMemoryError, "bytes"),
        (lambda: F.pad(torch.ones(0, 1, 2), (0, 2**50), "replicate"), torch.OutOfMemoryError, "bytes"),
        (lambda: torch.Tensor([1], dtype=torch.int64), TypeError, "unexpected keyword argument 'dtype'"),
        (lambda: torch.empty(2**40, 2**40), RuntimeError, "overflow"),
        (lambda: torch.empty(2**63), (RuntimeError, TypeError), "int64"),
        (lambda: torch.empty(2**58), torch.OutOfMemoryError, "bytes"),
        (lambda: torch.ones(1).expand(2**58) + 1, torch.OutOfMemoryError, "bytes"),
        (lambda: torch.ones(4).as_strided((3,), (2,)), RuntimeError, "out of bounds"),
        (lambda: torch.ones(4).as_strided((2,), (2**62,), 2**62), RuntimeError, "out of bounds|overflow"),
        (lambda: torch.ones(4).as_strided((2,), (-1,), 2), RuntimeError, "egative"),
        (lambda: torch.ones(2) + torch.ones(3), RuntimeError, r"\(2\) must match .* \(3\)"),
        (lambda: torch.ones(2) + "a", TypeError, "unsupported operand"),
        (lambda: torch.exp([1.0]), TypeError, "must be Tensor, not list"),
        (lambda: torch.ones(2, dtype="float32"), TypeError, "must be torch.dtype"),
        (lambda: torch.ones(2, device="tpu9"), RuntimeError, "Installed devices: cpu, .*numpy"),
        (
            lambda: torch.ones(2) + torch.ones(2, device="numpy"),
            RuntimeError,
            "Expected all tensors to be on the same device, but found at least two devices, cpu and numpy",
        ),
    ],
)
def test_it_is_refused_with_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_cuda_says_what_is_missing():
    with pytest.raises(RuntimeError, match="cuda"):
        torch.ones(1).cuda()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.floor_divide_(torch.tensor([1, 2, 0])),
        lambda x: x.remainder_(torch.tensor([2, 2, 0])),
        lambda x: x.add_(0.5),
        lambda x: x.add_(torch.ones(2, 3, dtype=torch.int64)),
        lambda x: x.__setitem__([0, 3], 0),
        lambda x: x.index_add_(0, torch.tensor([0, 7]), torch.tensor([1, 1])),
        lambda x: x.scatter_(0, torch.tensor([0, 7]), 0),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_a_failed_write_changes_nothing(write, device):
    with torch.device(device):
        tensor = torch.tensor([5, 7, 9])
        with pytest.raises((RuntimeError, IndexError)):
            write(tensor)
    assert tensor.tolist() == [5, 7, 9]


@pytest.mark.parametrize("strides", [(0, 0), (1, 0), (7, 50)])
def test_no_layout_of_an_empty_tensor_overlaps(strides):
    boxes = torch.ones(1).as_strided((0, 4), strides)
    boxes[:, ::2] /= 640
    boxes[:, [0, 2]] *= 2
    boxes.index_add_(0, torch.zeros(0, dtype=torch.int64), boxes.clone()).masked_scatter_(boxes > 0, torch.ones(3))
    assert boxes.slice_scatter(boxes).shape == (0, 4)
