import pytest

import rushlight as torch
from rushlight import cuda


def doubled(times):
    """A tensor that takes many launches to reach its value, 2 ** times."""
    x = torch.ones(256, device="cuda")
    for _ in range(times):
        x = x + x
    return x


def test_contexts_nest():
    first, second = cuda.Stream(), cuda.Stream(priority=-1)
    with cuda.stream(first), cuda.stream(None):
        with second:
            assert cuda.current_stream() == second != first
        assert cuda.current_stream() == first
    assert cuda.current_stream() == cuda.default_stream()


def test_one_stream_waits_for_another():
    first, second = cuda.Stream(), cuda.Stream()
    with first:
        x = doubled(20)
    second.wait_stream(first)
    with second:
        assert (x + x)[0].item() == 2**21
    assert first.query()


def test_recorded_memory_is_not_reused_early():
    first, second = cuda.Stream(), cuda.Stream()
    with first:
        x = doubled(1)
    second.wait_stream(first)
    with second:
        y = doubled(20) + x
    x.view(torch.int32).record_stream(second)
    del x
    with first:
        others = [torch.zeros(256, device="cuda") for _ in range(8)]
    first.synchronize()
    assert (y[0].item(), others[0][0].item()) == (2**20 + 2, 0)


def test_events_time_work():
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    assert end.query()
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(end)
    start.record()
    doubled(20)
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(cuda.current_stream().record_event())


def test_each_stream_has_its_own_handles_of_the_libraries(counts):
    from rushlight_cuda._cupy.handles import MOST_HANDLES

    a, before = torch.tensor([[4.0, 0], [0, 9]]).cuda(), counts.handles
    results = []
    for _ in range(MOST_HANDLES + 4):
        with cuda.Stream():
            results.append(torch.linalg.cholesky(a @ a))
    assert all(each.tolist() == a.tolist() for each in results)
    assert counts.handles - before <= 2 * MOST_HANDLES
