import math

import pytest

import rushlight
from rushlight import nn
from rushlight.nn.utils import rnn

CLOSE = {"rtol": 1e-4, "atol": 1e-5}
KINDS = [("LSTM", {}), ("LSTM", {"proj_size": 2}), ("GRU", {}), ("RNN", {}), ("RNN", {"nonlinearity": "relu"})]
LENGTHS = [2, 5, 1, 5]

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def run(torch, network, x, state, packed):
    """The output and the final state, as a list of tensors."""
    if packed:
        x = torch.nn.utils.rnn.pack_padded_sequence(x, LENGTHS, network.batch_first, enforce_sorted=False)
    output, final = network(x, tuple(state) if len(state) == 2 else state[0])
    return [output.data if packed else output, *parts(final)]


def random_state(torch, network, **options):
    widths = [network.proj_size or network.hidden_size] + [network.hidden_size] * (network.mode == "LSTM")
    return [torch.randn(len(network.all_weights), 4, width, requires_grad=True, **options) for width in widths]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "settings", [{"bias": False}, {"num_layers": 2, "dropout": 0.3, "bidirectional": True, "batch_first": True}]
)
@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_networks_draw_and_train_as_pytorch_does(agrees, kind, extra, settings, packed):
    def program(torch):
        network = getattr(torch.nn, kind)(3, 4, **settings, **extra)
        x = torch.randn((4, 5, 3) if network.batch_first else (5, 4, 3), requires_grad=True)
        state = random_state(torch, network)
        results, inputs = run(torch, network, x, state, packed), [x, *state, *network.parameters()]
        seeds = [torch.randn(each.shape) for each in results]
        together = torch.autograd.grad(results, inputs, seeds, retain_graph=True)
        last = torch.autograd.grad(results[-1].sum(), inputs[:-1])
        return repr(network), network.state_dict(), results, results[0].stride(), together, last

    agrees(program, **CLOSE)


@pytest.mark.parametrize("device", ["numpy", "example"])
@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_other_devices_agree(kind, extra, device):
    def program(device):
        rushlight.manual_seed(0)
        network = getattr(nn, kind)(3, 4, bidirectional=True, **extra).to(device)
        state = [each.to(device) for each in random_state(rushlight, network)]
        results = run(rushlight, network, rushlight.randn(5, 4, 3).to(device), state, packed=True)
        sum(each.square().sum() for each in results).backward()
        return [each.cpu() for each in results + [parameter.grad for parameter in network.parameters()]]

    rushlight.testing.assert_close(program(device), program("cpu"), **CLOSE)


@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_second_derivatives(agrees, kind, extra):
    def program(torch):
        network = getattr(torch.nn, kind)(3, 4, bidirectional=True, dtype=torch.float64, **extra)
        x = torch.randn(5, 4, 3, dtype=torch.float64, requires_grad=True)
        state = random_state(torch, network, dtype=torch.float64)
        loss = sum(each.square().sum() for each in run(torch, network, x, state, packed=True))
        first = torch.autograd.grad(loss, [x, *state], create_graph=True)
        return first, torch.autograd.grad(sum(each.square().sum() for each in first), list(network.parameters()))

    agrees(program)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("shape", [(2, 3), (3,)])
@pytest.mark.parametrize("kind", ["LSTMCell", "GRUCell", "RNNCell"])
def test_cells(agrees, kind, shape, create_graph):
    def program(torch):
        cell, state = getattr(torch.nn, kind)(3, 4), None
        for _ in range(3):
            state = cell(torch.randn(shape), state)
        grads = torch.autograd.grad(parts(state)[0].sum(), list(cell.parameters()), create_graph=create_graph)
        second = create_graph and torch.autograd.grad(grads[0].square().sum(), list(cell.parameters()))
        return repr(cell), state, grads, second

    agrees(program, **CLOSE)


@pytest.mark.parametrize("shape", [(5, 3), (5, 0, 3), (1, 1, 3)])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_inference_on_unusual_batches(agrees, kind, shape):
    def program(torch):
        with torch.no_grad():
            return getattr(torch.nn, kind)(3, 4, 2, bidirectional=True)(torch.randn(shape))

    agrees(program, **CLOSE)


@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_one_step_at_a_time_is_the_same_as_all_at_once(kind, extra):
    rushlight.manual_seed(0)
    network, x = getattr(nn, kind)(3, 4, 2, **extra), rushlight.randn(3, 2, 3)
    state, outputs = None, []
    for each in x.split(1):
        output, state = network(each, state)
        outputs.append(output)
    found, expected = (
        (output, final, rushlight.autograd.grad(output.sum(), list(network.parameters())))
        for output, final in [(rushlight.cat(outputs), state), network(x)]
    )
    rushlight.testing.assert_close(found, expected)


def test_an_lstm_of_known_weights():
    network = nn.LSTM(1, 1)
    for parameter in network.parameters():
        nn.init.zeros_(parameter)
    output, (_, c) = network(rushlight.ones(2, 1), (rushlight.zeros(1, 1), rushlight.full((1, 1), 4.0)))
    assert c.item() == 1
    assert output.flatten().tolist() == pytest.approx([math.tanh(2) / 2, math.tanh(1) / 2])


def test_the_graph_does_not_grow_with_the_sequence():
    def nodes(node):
        return 1 + sum(nodes(each) for each, _ in node.next_functions if each)

    network = nn.LSTM(2, 3)
    assert len({nodes(network(rushlight.ones(length, 1, 2))[0].grad_fn) for length in (2, 20)}) == 1


def test_the_output_may_be_changed_in_place(agrees):
    def program(torch):
        network = torch.nn.GRU(3, 4)
        network(torch.randn(5, 2, 3))[0].relu_().sum().backward()
        return network.weight_hh_l0.grad

    agrees(program, **CLOSE)


def test_autocast_takes_inputs_of_either_precision():
    first, second = nn.Linear(3, 3), nn.LSTM(3, 4)
    with rushlight.autocast("cpu"):
        output, state = second(first(rushlight.randn(5, 2, 3)))
        output, _ = second(rushlight.randn(5, 2, 3), state)
    output.sum().backward()
    assert (output.dtype, first.weight.grad.dtype) == (rushlight.bfloat16, rushlight.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, zeros: nn.LSTM(2, 3)(zeros(2)),
        lambda nn, zeros: nn.LSTM(2, 3)(zeros(4, 5, 3)),
        lambda nn, zeros: nn.LSTM(2, 3)(zeros(0, 5, 2)),
        lambda nn, zeros: nn.LSTM(2, 3)(zeros(4, 5, 2).double()),
        lambda nn, zeros: nn.LSTM(2, 3)(zeros(4, 5, 2), (zeros(1, 5, 3), zeros(1, 4, 3))),
        lambda nn, zeros: nn.GRU(2, 3)(zeros(4, 5, 2), zeros(5, 3)),
        lambda nn, zeros: nn.GRU(2, 3)(zeros(4, 5, 2), zeros(1, 5, 3).double()),
        lambda nn, zeros: nn.GRU(2, 3, proj_size=1),
        lambda nn, zeros: nn.LSTM(2, 3, proj_size=3),
        lambda nn, zeros: nn.LSTM(2, 3.0),
        lambda nn, zeros: nn.GRUCell(2, 3)(zeros(1, 1, 2)),
        lambda nn, zeros: nn.GRUCell(2, 3)(zeros(1, 2), zeros(2, 3)),
        lambda nn, zeros: nn.utils.rnn.pack_padded_sequence(zeros(3, 2), [1, 2]),
        lambda nn, zeros: nn.utils.rnn.pack_padded_sequence(zeros(3, 2), [2, 0]),
        lambda nn, zeros: nn.utils.rnn.pack_padded_sequence(zeros(3, 2), [2]),
        lambda nn, zeros: nn.utils.rnn.pad_packed_sequence(nn.utils.rnn.pack_sequence([zeros(3)]), total_length=2),
        lambda nn, zeros: nn.utils.rnn.pad_sequence([]),
        lambda nn, zeros: nn.utils.rnn.pad_sequence([zeros(2, 3), zeros(1, 2)]),
    ],
)
def test_bad_arguments(agrees, call):
    agrees(lambda torch: call(torch.nn, torch.zeros), raises=True)


@pytest.mark.parametrize("sizes", [[2, 2], [1, 2], [4, -1], []])
def test_batch_sizes_that_do_not_fit_the_data_are_refused(sizes):
    with pytest.raises(RuntimeError, match="batch_sizes"):
        nn.GRU(2, 3)(rnn.PackedSequence(rushlight.zeros(3, 2), rushlight.tensor(sizes)))


def test_a_length_past_the_padding_is_refused():
    with pytest.raises(RuntimeError, match="only 3 steps"):
        rnn.pack_padded_sequence(rushlight.zeros(3, 2), [4, 1])


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing(agrees, batch_first):
    def program(torch):
        tools = torch.nn.utils.rnn
        sequences = [torch.randn(length, 2, requires_grad=True) for length in LENGTHS]
        left = tools.pad_sequence([*sequences, torch.ones(0, 2)], batch_first, -1, "left")
        packed = tools.pack_sequence(sequences, enforce_sorted=False)
        padded, lengths = tools.pad_packed_sequence(packed, batch_first, 7, total_length=6)
        grads = torch.autograd.grad(padded.square().sum() + left.sum(), sequences)
        unpadded = tools.unpad_sequence(padded.clone(), lengths, batch_first)
        return left, packed.double(), padded, padded.stride(), lengths, grads, unpadded, tools.unpack_sequence(packed)

    agrees(program)
