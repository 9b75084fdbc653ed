"""The device as a program sees it. The conformance suite, which pyproject.toml switches on, tests each kernel."""

import pytest

import rushlight as torch


def test_a_program_runs_on_the_device():
    x = torch.arange(6.0, device="example").reshape(2, 3)
    x[:, 1] += 10
    gram = x @ x.T
    assert gram.device.type == "example"
    assert gram.cpu().tolist() == [[125, 164], [164, 230]]


def test_the_device_survives_a_bad_index():
    x = torch.tensor([1, 2, 3], device="example")
    with pytest.raises(IndexError):
        x[torch.tensor([3], device="example")].cpu()
    assert x.sum().item() == 6
