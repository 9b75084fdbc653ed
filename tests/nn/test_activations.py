import math

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

IN_PLACE = {
    "ReLU": (), "LeakyReLU": (-0.3,), "RReLU": (0.1, 0.4), "Threshold": (0.5, 9.0), "Hardtanh": (-0.5, 3.0),
    "ReLU6": (), "Hardsigmoid": (), "Hardswish": (), "ELU": (2.0,), "CELU": (0.5,), "SELU": (), "SiLU": (), "Mish": (),
}  # fmt: skip
OTHERS = {
    "GELU": ("tanh",), "GLU": (0,), "PReLU": (), "LogSigmoid": (), "Softplus": (2.0, 5.0), "Softsign": (),
    "Hardshrink": (), "Softshrink": (), "Tanhshrink": (), "Softmin": (0,), "LogSoftmax": (0,), "Sigmoid": (),
}  # fmt: skip
KINKS = [-100.0, -3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 3.0, 6.0, 100.0]


@pytest.mark.parametrize("name", IN_PLACE | OTHERS)
def test_values_and_gradients_at_the_kinks(agrees, name):
    def program(torch):
        layer, x = getattr(torch.nn, name)(*(IN_PLACE | OTHERS)[name]), torch.tensor(KINKS, requires_grad=True)
        y = layer(x)
        return repr(layer), y, torch.autograd.grad(y, x, torch.rand_like(y)), y.grad_fn is not None

    agrees(program)


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place_on_a_view_matches_the_copying_form(name):
    results = []
    for inplace in False, True:
        torch.manual_seed(0)
        x = torch.randn(3, 8, requires_grad=True)
        view = (x * 3)[:, ::2]
        y = getattr(nn, name)(*IN_PLACE[name], inplace=inplace)(view)
        assert (y is view) == inplace
        results.append((y, *torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("layer", [nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.ReLU(), nn.Mish(), nn.ELU()], ids=repr)
def test_second_order(layer):
    assert torch.autograd.gradgradcheck(layer, torch.linspace(-4, 4, 6, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("device", ["cpu", "numpy", "example"])
def test_known_values(device):
    x = torch.tensor([-1.0, 2.0], device=device)
    assert F.gelu(x).tolist() == pytest.approx([-0.15865525, 1.95449974])
    assert F.silu(x).tolist() == pytest.approx([-1 / (1 + math.e), 2 / (1 + math.exp(-2))])
    assert F.logsigmoid(x * 200).tolist() == [-200, 0]
    assert F.one_hot(torch.tensor([2, 0], device=device)).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax_draws_as_pytorch_does(agrees, hard):
    def program(torch):
        x = torch.randn(4, 5, requires_grad=True)
        y = torch.nn.functional.gumbel_softmax(x.T, 0.5, hard)
        return y, torch.autograd.grad(y[0, 0], x)

    agrees(program)


@pytest.mark.parametrize(
    "call",
    [
        lambda torch, F: F.one_hot(torch.tensor([3]), 3),
        lambda torch, F: F.one_hot(torch.tensor([-1])),
        lambda torch, F: F.glu(torch.ones(3)),
        lambda torch, F: F.gelu(torch.ones(1), approximate="erf"),
        lambda torch, F: F.leaky_relu(torch.arange(2)),
        lambda torch, F: F.elu(torch.ones(1, requires_grad=True), inplace=True),
    ],
)
def test_refusals(agrees, call):
    agrees(lambda torch: call(torch, torch.nn.functional), raises=True)
