"""`CUDAGraph`, and `capture` with graphs."""

import pytest

import rushlight as torch
from rushlight import nn
from rushlight._runtime.gpus import gpu


@pytest.fixture
def recorded(monkeypatch):
    """The graphs that the driver has made."""
    graphs, record = [], gpu().record_graph
    monkeypatch.setattr(gpu(), "record_graph", lambda launches: graphs.append(record(launches)) or graphs[-1])
    return graphs


def training():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, 3)).cuda()
    optimizer = torch.optim.Adam(model.parameters(), 0.1, capturable=True)

    def step(x, y):
        (loss := nn.functional.cross_entropy(model(x), y)).backward()
        optimizer.step()
        return loss.detach()

    return model, optimizer, step, [(torch.randn(5, 4).cuda(), torch.randint(3, (5,)).cuda()) for _ in range(6)]


@pytest.mark.parametrize("set_to_none", [True, False])
def test_capture_replays_one_graph(recorded, monkeypatch, set_to_none):
    def outcome(wrap):
        model, optimizer, step, batches = training()
        run = wrap(lambda x, y: (optimizer.zero_grad(set_to_none), step(x, y))[1])
        return [run(*each) for each in batches], model.state_dict(), model[0].weight.grad

    eager = outcome(lambda function: function)
    torch.testing.assert_close(outcome(torch.capture), eager)
    assert not recorded
    monkeypatch.setenv("RUSHLIGHT_CUDA_GRAPHS", "1")
    torch.testing.assert_close(outcome(torch.capture), eager)
    assert len(recorded) == 1


def test_an_argument_that_is_the_state_takes_no_graph(recorded, monkeypatch):
    def outcome(wrap):
        state = torch.ones(3, device="cuda")
        run = wrap(lambda x: (state.mul_(2).add_(1) + x).sin() * x)
        return [run(each) for each in [*torch.eye(3, device="cuda"), state, state]]

    monkeypatch.setenv("RUSHLIGHT_CUDA_GRAPHS", "1")
    torch.testing.assert_close(outcome(torch.capture), outcome(lambda function: function))
    assert len(recorded) == 1


def test_a_block_has_no_effect_until_it_is_replayed(recorded):
    model, optimizer, step, batches = training()
    eager = [(optimizer.zero_grad(), step(*each))[1] for each in batches], model.state_dict()

    model, optimizer, step, batches = training()
    x, y, graph, losses = torch.zeros(5, 4).cuda(), torch.zeros(5).long().cuda(), torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        loss = step(x, y)
    assert not torch.cuda.is_current_stream_capturing()
    for batch in batches:
        x.copy_(batch[0]), y.copy_(batch[1])
        graph.replay()
        losses.append(loss.clone())
    torch.testing.assert_close((losses, model.state_dict()), eager)
    assert len(recorded) == 1


def test_a_block_may_not_read_values():
    x, graph = torch.ones(2, device="cuda"), torch.cuda.CUDAGraph()
    with (
        pytest.raises(RuntimeError, match=r"not permitted when stream is capturing.*test_graphs"),
        torch.cuda.graph(graph),
    ):
        x.add_(1).sum().item()
    assert x.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()


def test_what_cannot_be_a_graph_is_launched(recorded):
    x, graph = torch.eye(3, device="cuda"), torch.cuda.CUDAGraph()
    graph.capture_begin()
    y = torch.fft.rfft(x.exp() * 2 + 1).abs().sum()
    graph.capture_end()
    x.mul_(2)
    graph.replay()
    torch.testing.assert_close(y, torch.fft.rfft(x.exp() * 2 + 1).abs().sum())
    assert not recorded


def test_graphed_callables_keep_their_gradients():
    model, x = nn.Linear(3, 3).cuda(), torch.ones(2, 3, device="cuda", requires_grad=True)
    expected = torch.autograd.grad(model(x).tanh().sum(), x)
    layer, tanh = torch.cuda.make_graphed_callables((model, torch.tanh), ((x,), (x,)))
    torch.testing.assert_close(torch.autograd.grad(tanh(layer(x)).sum(), x), expected)
