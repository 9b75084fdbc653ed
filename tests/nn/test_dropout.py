import pytest

import rushlight as torch
from rushlight import nn

SHAPES = {
    "Dropout": (6, 7), "Dropout1d": (9, 3), "Dropout2d": (3, 4, 2, 2), "Dropout3d": (8, 2, 2, 2),
    "AlphaDropout": (6, 7), "FeatureAlphaDropout": (4, 5, 2),
}  # fmt: skip


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("p", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("name", SHAPES)
def test_draws_are_those_of_pytorch(agrees, name, p, inplace):
    def program(torch):
        layer, x = getattr(torch.nn, name)(p, inplace), torch.randn(SHAPES[name], requires_grad=True)
        transposed = (x * 1).mT
        y = layer(transposed)
        return repr(layer), y, transposed, torch.autograd.grad(y.sum(), x), torch.rand(2)

    agrees(program)


def test_evaluation_returns_the_input_and_draws_nothing():
    x, state = torch.ones(3), torch.get_rng_state()
    assert nn.Dropout().eval()(x) is x
    assert torch.equal(state, torch.get_rng_state())


def test_every_host_device_drops_the_same_elements():
    results = []
    for device in "cpu", "example":
        torch.manual_seed(1)
        results.append(nn.Dropout(0.75)(torch.ones(64, device=device)).tolist())
    assert results[0] == results[1]
    assert set(results[0]) == {0, 4}
