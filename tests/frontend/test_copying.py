import copy
import pickle
from pathlib import Path

import pytest

import rushlight as torch


def samples():
    base = torch.arange(12.0).view(3, 4)
    tagged = torch.ones(2, requires_grad=True)
    tagged.note = "kept"
    dtypes = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()
    return {
        **{name: base.to(getattr(torch, name)) for name in dtypes},
        "transposed": base.T,
        "expanded": base[0].expand(2, 4),
        "scalar": base[1, 1],
        "empty": base[:0],
        "tagged": tagged,
        "on numpy": base.to("numpy"),
        "others": (torch.float16, torch.Size([2]), torch.device("cpu"), torch.channels_last, torch.strided),
    }


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    assert loaded.pop("others") == expected.pop("others")
    for name, tensor in expected.items():
        torch.testing.assert_close(loaded[name], tensor, rtol=0, atol=0, check_stride=bool(tensor.numel()))
    assert (loaded["tagged"].requires_grad, loaded["tagged"].note) == (True, "kept")


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_round_trip(protocol):
    assert_same(pickle.loads(pickle.dumps(samples(), protocol)), samples())


def test_the_first_releases_pickle_still_opens():
    assert_same(pickle.loads((Path(__file__).parent / "tensors-0.1.pickle").read_bytes()), samples())


def test_a_pickled_slice_leaves_the_rest_of_its_storage_behind():
    assert len(pickle.dumps(torch.zeros(1000, 1000)[0, :10])) < 1000


def test_deepcopy_keeps_sharing_within_the_copy():
    base = torch.zeros(4)
    whole, tail = copy.deepcopy([base, base[2:]])
    tail.fill_(1)
    assert (whole.tolist(), base.tolist()) == ([0, 0, 1, 1], [0] * 4)


def test_a_shallow_copy_shares_memory():
    tensor = torch.zeros(2)
    copy.copy(tensor).fill_(1)
    assert tensor.tolist() == [1, 1]


def test_named_results_survive_pickling():
    loaded = pickle.loads(pickle.dumps(torch.tensor([[1, 3]]).max(1)))
    assert (loaded.values.tolist(), loaded.indices.tolist()) == ([3], [1])
