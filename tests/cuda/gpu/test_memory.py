import numpy as np
import pytest

import rushlight as torch
from rushlight import cuda
from rushlight_cuda._memory import STAGED_BYTES, UPLOADS_IN_FLIGHT


def test_the_figures_follow_the_tensors():
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    before, size = cuda.memory_allocated(), 64 << 20
    x = torch.empty(size - 1, dtype=torch.uint8, device="cuda")
    assert cuda.memory_allocated() == before + size
    del x
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (before, before + size)
    reserved = cuda.memory_reserved()
    cuda.empty_cache()
    assert cuda.memory_reserved() + size <= reserved == cuda.max_memory_reserved()
    assert cuda.memory_stats()["allocated_bytes.all.peak"] == before + size


def test_the_device_outlives_running_out_of_memory():
    with pytest.raises(cuda.OutOfMemoryError, match=r"CUDA out of memory\. Failed on 'cuda:0'"):
        torch.empty(2**42, device="cuda")
    assert torch.ones(2, device="cuda").tolist() == [1, 1]


@pytest.mark.parametrize(("count", "times"), [(4, 3 * UPLOADS_IN_FLIGHT), (STAGED_BYTES // 4 + 1, 2)])
@pytest.mark.parametrize("non_blocking", [False, True])
def test_pageable_memory_may_be_reused_at_once(count, times, non_blocking):
    host = torch.from_numpy(np.empty(count, np.float32))
    copies = [host.fill_(value).cuda(non_blocking=non_blocking) for value in range(times)]
    assert [each[-1].item() for each in copies] == list(range(times))


def test_pinning():
    x = torch.arange(6.0).view(2, 3).T.requires_grad_()
    pinned = x.pin_memory()
    assert (x.is_pinned(), pinned.is_pinned(), pinned[1].is_pinned()) == (False, True, True)
    assert (pinned.tolist(), pinned.stride(), pinned.requires_grad) == (x.tolist(), x.stride(), True)
    assert pinned.pin_memory() is pinned
    made = torch.empty(2, pin_memory=True), torch.tensor([1], pin_memory=True), torch.randn(2, pin_memory=True)
    assert all(each.is_pinned() for each in made)
    [batch] = torch.utils.data.DataLoader([{"x": 1, "name": "a"}], pin_memory=True)
    assert (batch["x"].is_pinned(), batch["name"]) == (True, ["a"])


def test_pinned_memory_lasts_until_it_has_been_read():
    copies = [torch.full((4,), value, pin_memory=True).to("cuda", non_blocking=True) for value in range(4)]
    assert [each[-1].item() for each in copies] == [0, 1, 2, 3]


def test_a_large_upload_waits_unless_it_is_pinned_and_non_blocking(counts):
    host, before = torch.zeros(STAGED_BYTES, pin_memory=True), counts.waits
    host.to("cuda", torch.float32, True).copy_(host[:1], non_blocking=True)
    host.cuda(non_blocking=True)
    assert counts.waits == before
    host.cuda()
    assert counts.waits == before + 1


@pytest.mark.parametrize(
    "keep",
    [
        lambda: torch.empty((), device="cuda"),
        lambda: torch.empty(1 << 20, device="cuda"),
        lambda: torch.fft.fft(torch.zeros(4, dtype=torch.complex64).cuda()),
    ],
    ids=["small", "medium", "from a library"],
)
def test_a_kept_tensor_does_not_pin_a_much_larger_block(keep):
    cuda.empty_cache()
    before = cuda.memory_reserved()
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    kept = [keep() for _ in range(4)]
    cuda.empty_cache()
    assert cuda.memory_reserved() - before <= sum(each.nbytes for each in kept) + (4 << 20)


def test_one_pool_gives_way_to_another(counts, cupy, monkeypatch):
    cuda.empty_cache()
    free, total = cuda.mem_get_info()
    monkeypatch.setattr(cupy.cuda._machine, "CAPACITY", total - free + (48 << 20))
    for megabytes in 40, 20, 40:
        assert torch.empty(megabytes << 20, dtype=torch.uint8, device="cuda").is_cuda
