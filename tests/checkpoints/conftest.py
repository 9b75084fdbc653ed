import collections

import pytest

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()


def make_contents(torch):
    """Something of every kind that a checkpoint holds. The fixtures were written from this, so it only grows."""
    base = torch.arange(12.0).view(3, 4)
    tagged = torch.ones(2, requires_grad=True)
    tagged.note = "kept"
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    torch.nn.init.constant_(model[0].weight, 0.5)
    torch.nn.init.zeros_(model[0].bias)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25, momentum=0.5)
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    return {
        "dtypes": {name: base.to(getattr(torch, name), copy=True) for name in DTYPES},
        "views": [base, base.T, base[1:, ::2], base[0].expand(2, 4), base[2, 3], base[:0]],
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "nothing": torch.zeros(0, 2),
        "tagged": tagged,
        "parameter": torch.nn.Parameter(torch.ones(1), requires_grad=False),
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "constants": (torch.float16, torch.Size([2]), torch.device("cpu"), torch.strided),
        "plain": [b"\xff", b"", bytearray(b"a"), {1}, 2j, "é", None, collections.Counter("aab")],
    }


def describe(value):
    """A value in plain Python, so that those of two libraries compare."""
    if hasattr(value, "stride"):
        layout = tuple(value.shape), value.stride() if value.numel() else None, value.storage_offset()
        return type(value).__name__, str(value.dtype), layout, value.requires_grad, value.tolist()
    if isinstance(value, dict):
        return type(value), {key: describe(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return list(map(describe, value))
    return repr(value)


@pytest.fixture
def contents():
    return make_contents


@pytest.fixture
def assert_whole():
    def check(loaded, torch):
        assert describe(loaded) == describe(make_contents(torch))
        assert loaded["tagged"].note == "kept"
        assert loaded["model"]._metadata["0"] == {"version": 1}
        loaded["views"][1].zero_()
        assert not any(view.any() for view in loaded["views"])

    return check
