import gc

import pytest

import rushlight as torch
from rushlight import cuda
from rushlight._runtime.gpus import gpu


def recorded(function):
    """A graph of a function, and its result."""
    results = []
    return gpu().record_graph(lambda: results.append(function())), results[0]


def test_a_graph_runs_only_when_it_is_replayed():
    x = torch.ones(4, device="cuda")
    graph, _ = recorded(lambda: x.add_(x))
    assert (x.tolist(), cuda.current_stream()) == ([1] * 4, cuda.default_stream())
    graph.replay()
    graph.replay()
    assert x.tolist() == [4] * 4


def test_products_replay_on_new_values():
    def layers(x, w, bias):
        return torch.addmm(bias, x, w) @ w.T + x

    host = torch.randn(3, 4), torch.randn(4, 5), torch.randn(5)
    operands = [each.cuda() for each in host]
    graphs = [recorded(lambda: layers(*operands)) for _ in range(2)]
    for graph, y in graphs * 2:
        for operand, values in zip(operands, host, strict=True):
            operand.copy_(values.normal_())
        graph.replay()
        torch.testing.assert_close(y.cpu(), layers(*host), atol=1e-4, rtol=1e-4)


def test_temporaries_share_memory_with_each_other_and_nothing_else():
    def doubled():
        y = x
        for _ in range(8):
            y = y + y
            addresses.add(y.data_ptr())
        return y

    x, addresses = torch.ones(256, device="cuda"), set()
    graph, y = recorded(doubled)
    cuda.empty_cache()
    others = [torch.zeros_like(x) for _ in range(4)]
    graph.replay()
    assert (len(addresses), [each[-1].item() for each in (y, *others)]) == (2, [256, 0, 0, 0, 0])


def test_memory_lasts_as_long_as_the_graph_or_its_tensor():
    def reserved():
        cuda.empty_cache()
        return cuda.memory_reserved()

    gc.collect()
    before, size = reserved(), 40 << 20
    graph, tensors = recorded(lambda: [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(2)])
    tensors.pop()
    assert reserved() == before + 2 * size
    del graph
    assert reserved() == before + size
    tensors.pop()
    assert reserved() == before


def test_a_replay_on_another_stream_follows_earlier_work_in_its_memory():
    home, other, x = cuda.Stream(), cuda.Stream(), torch.ones(256, device="cuda")
    cuda.empty_cache()
    with home:
        torch.zeros_like(x)
        graph, y = recorded(lambda: x + x)
    with other:
        graph.replay()
    other.synchronize()
    home.synchronize()
    assert y[0].item() == 2


def test_a_graph_may_be_dropped_while_it_replays_on_another_stream():
    home, other, x = cuda.Stream(), cuda.Stream(), torch.ones(256, device="cuda")
    cuda.empty_cache()
    with home:
        graph, _ = recorded(lambda: x.add_(x + x))
    with other:
        graph.replay()
    del graph
    later = []
    with home:
        for _ in range(3):
            later.append(torch.zeros_like(x))
            home.synchronize()
    other.synchronize()
    assert [each[0].item() for each in (x, *later)] == [3, 0, 0, 0]


def test_a_replay_reports_its_faults():
    x, index = torch.ones(2, device="cuda"), torch.tensor([0]).cuda()
    graph, y = recorded(lambda: x[index])
    graph.replay()
    assert y.tolist() == [1]
    index.copy_(torch.tensor([7]))
    graph.replay()
    with pytest.raises(RuntimeError, match="index 7 is out of bounds"):
        cuda.synchronize()


def on_another_stream(x):
    with cuda.Stream():
        x.add_(x)


REFUSED = {
    "download": lambda x: x.tolist(),
    "upload": lambda x: x.copy_(torch.ones(2, 2)),
    "synchronize": lambda x: cuda.synchronize(),
    "empty_cache": lambda x: cuda.empty_cache(),
    "event": lambda x: cuda.Event().record(),
    "query": lambda x: cuda.current_stream().query(),
    "dlpack": torch.to_dlpack,
    "solver": torch.linalg.cholesky,
    "fft": lambda x: torch.fft.fft(torch.view_as_complex(x)),
    "stream": on_another_stream,
    "nesting": lambda x: recorded(lambda: None),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_recorded_raises_and_leaves_no_trace(name):
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(RuntimeError, match="operation not permitted when stream is capturing"):
        recorded(lambda: REFUSED[name](x.add_(x)))
    assert (x.tolist(), cuda.current_stream()) == ([[1, 1], [1, 1]], cuda.default_stream())
    graph, y = recorded(lambda: x @ x)
    graph.replay()
    assert y.tolist() == [[2, 2], [2, 2]]


def test_work_on_another_gpu_is_refused(second_gpu):
    x, out = (torch.ones(2, 2, device=second_gpu) for _ in range(2))
    for work in lambda: x + x, lambda: x.add_(x), lambda: torch.mm(x, x, out=out):
        with pytest.raises(RuntimeError, match="operation not permitted when stream is capturing"):
            recorded(work)


@pytest.mark.parametrize("caught", [False, True])
def test_a_capture_that_another_library_spoils_raises(cupy, caught):
    def spoil():
        try:
            cupy.cuda.get_current_stream().synchronize()
        except RuntimeError:
            if not caught:
                raise

    with pytest.raises(RuntimeError, match="cudaErrorStreamCapture"):
        recorded(spoil)
    graph, y = recorded(lambda: torch.ones(2, device="cuda"))
    graph.replay()
    assert y.tolist() == [1, 1]
