import math
import pickle

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

REDUCTIONS = ["none", "mean", "sum"]


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", [(4,), (5, 4), (0, 4), (2, 4, 3)])
def test_cross_entropy_to_second_order(agrees, shape, reduction, weighted, smoothing):
    def program(torch):
        x, weight = torch.randn(shape, requires_grad=True), torch.rand(4) if weighted else None
        layer = torch.nn.CrossEntropyLoss(weight, ignore_index=1, reduction=reduction, label_smoothing=smoothing)
        loss = layer(x, torch.randint(4, shape[:1] + shape[2:]) if len(shape) > 1 else torch.tensor(2))
        (grad,) = torch.autograd.grad(loss.square().sum(), x, create_graph=True)
        return loss, grad, torch.autograd.grad(grad.square().sum(), x), list(layer.state_dict())

    agrees(program, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", "numpy", "example"])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_entropy_at_its_edges(device, weighted):
    x = torch.tensor([[0, -math.inf, 0], [1e4, 0, -1e4]], device=device, requires_grad=True)

    def outcome(*target):
        weight = torch.ones(3, device=device) if weighted else None
        loss = F.cross_entropy(x, torch.tensor(target, device=device), weight)
        return loss.item(), torch.autograd.grad(loss, x)[0].flatten().tolist()

    assert outcome(0, -100) == (pytest.approx(math.log(2)), pytest.approx([-0.5, 0, 0.5, 0, 0, 0]))
    assert outcome(-100, 2) == (2e4, [0, 0, 0, 1, 0, -1])
    assert outcome(1, 0)[0] == math.inf
    assert outcome(-100, -100) == (pytest.approx(math.nan, nan_ok=True), [0] * 6)
    for target in -1, 3:
        with pytest.raises(IndexError, match=f"Target {target} is out of bounds"):
            outcome(0, target)


def test_scores_may_change_before_backward():
    x = torch.zeros(1, 2, requires_grad=True)
    scores = x * 1
    loss = F.cross_entropy(scores, torch.tensor([0], dtype=torch.uint8))
    scores += 1
    loss.backward()
    assert x.grad.tolist() == [pytest.approx([-0.5, 0.5])]


def test_half_losses_accumulate_in_float32():
    x = torch.zeros(200_000, 2, dtype=torch.float16)
    for loss in F.cross_entropy(x, x[:, 0].long()), F.binary_cross_entropy_with_logits(x, x):
        assert (loss.dtype, loss.item()) == (torch.float16, pytest.approx(math.log(2), abs=1e-3))


def test_binary_cross_entropy_at_certainty(agrees):
    def program(torch):
        F, target = torch.nn.functional, torch.tensor([0.0, 1.0, 0.0, 1.0])
        p, x = (torch.tensor([low, low, high, high], requires_grad=True) for low, high in ((0, 1.0), (-200, 200.0)))
        losses = F.binary_cross_entropy(p, target), F.binary_cross_entropy_with_logits(x, target, pos_weight=target + 1)
        return losses, torch.autograd.grad(losses, (p, x))

    agrees(program)


@pytest.mark.parametrize("zero_infinity", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_ctc_with_repeats_and_empty_and_impossible_targets(agrees, reduction, packed, zero_infinity):
    def program(torch):
        x = torch.randn(6, 4, 3, requires_grad=True)
        targets = torch.tensor([0, 0, 1, 1, 1, 1] if packed else [[0, 0, 1], [1, -1, -1], [-1, -1, -1], [1, 1, -1]])
        layer = torch.nn.CTCLoss(2, reduction, zero_infinity)
        loss = layer(x.log_softmax(2), targets, (6, 4, 3, 2), (3, 1, 0, 2))
        return loss, torch.autograd.grad(loss, x, torch.rand_like(loss))

    agrees(program, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", "example"])
def test_ctc_counts_alignments(device):
    uniform, target = torch.full((2, 2), math.log(0.5), device=device), torch.tensor([1], device=device)
    assert F.ctc_loss(uniform, target, (2,), (1,)).item() == pytest.approx(-math.log(3 / 4))
    with pytest.raises(RuntimeError, match="target out of range"):
        F.ctc_loss(uniform, target + 1, (2,), (1,))


def test_adaptive_softmax(agrees):
    def program(torch):
        layer, x = torch.nn.AdaptiveLogSoftmaxWithLoss(16, 10, [2, 5], 2.0), torch.randn(12, 16) * 5
        output, loss = layer(x, torch.arange(12) % 10)
        return (
            repr(layer),
            output,
            torch.autograd.grad(loss, [*layer.parameters()]),
            layer.log_prob(x),
            layer.predict(x),
        )

    agrees(program, atol=1e-5)


def test_linear_cross_entropy(agrees):
    def program(torch):
        layer = torch.nn.LinearCrossEntropyLoss(4, 5, out_features=(2,), bias=True, weight=torch.rand(5))
        return repr(layer), layer(torch.randn(3, 4), torch.randint(5, (3, 2))), dict(layer.state_dict())

    agrees(program)


def test_weights_are_buffers_and_older_flags_choose_the_reduction():
    with pytest.warns(UserWarning, match="reduction='sum'"):
        layer = nn.BCEWithLogitsLoss(size_average=False, pos_weight=torch.ones(2))
    layer = pickle.loads(pickle.dumps(layer.double()))
    assert (layer.reduction, layer.weight, layer.pos_weight.dtype) == ("sum", None, torch.float64)


def test_a_target_that_broadcasts_is_warned_of():
    with pytest.warns(UserWarning, match="different to the input size"):
        assert nn.MSELoss()(torch.tensor([[0.0], [2.0]]), torch.tensor([0.0, 2.0])).item() == 2


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize("flags", [{"size_average": False}, {"size_average": True}, {"reduce": False}])
def test_batchmean_divides_what_the_older_flags_choose(agrees, flags):
    agrees(lambda torch: torch.nn.functional.kl_div(*torch.rand(2, 3, 4), reduction="batchmean", **flags))
