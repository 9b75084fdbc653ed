import pytest

import rushlight as torch
from rushlight import nn


@pytest.mark.parametrize(
    "settings", [{}, {"padding_idx": -1}, {"max_norm": 1.0, "norm_type": 1.0}, {"scale_grad_by_freq": True}]
)
def test_embedding(agrees, settings):
    def program(torch):
        layer = torch.nn.Embedding(5, 3, **settings)
        y = layer(torch.tensor([[1, 4, 1], [0, 1, 4]]).T)
        (grad,) = torch.autograd.grad(y.square().sum(), layer.weight, create_graph=True)
        # PyTorch leaves the scaling by frequency out of the second derivative.
        second = layer.scale_grad_by_freq or torch.autograd.grad(grad.square().sum(), layer.weight)
        return repr(layer), y, layer.weight, grad, second

    agrees(program)


@pytest.mark.parametrize("padding_idx", [None, 2])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_that_are_empty_or_have_ties(agrees, mode, padding_idx):
    def program(torch):
        table = torch.randint(-2, 0, (4, 6)).float()
        layer = torch.nn.EmbeddingBag.from_pretrained(table, False, mode=mode, padding_idx=padding_idx)
        y = layer(torch.tensor([3, 0, 1, 2, 2, 1]), torch.tensor([0, 3, 3, 4, 6]))
        return repr(layer), y, torch.autograd.grad(y, layer.weight, torch.rand_like(y))

    agrees(program)


@pytest.mark.parametrize("device", ["cpu", "example"])
def test_known_values_and_bad_indices(device):
    layer = nn.Embedding.from_pretrained(torch.tensor([[3.0, 4.0], [6.0, 8.0]], device=device), max_norm=1)
    for index in -1, 2:
        with pytest.raises(IndexError, match="index out of range"):
            layer(torch.tensor([0, index], device=device))
    assert layer(torch.tensor(1, device=device)).tolist() == pytest.approx([0.6, 0.8])
    assert layer.weight[0].tolist() == [3, 4]
    assert not layer.weight.requires_grad


@pytest.mark.parametrize("offsets", [[1], [0, 2, 1], [0, 4]])
def test_bad_offsets(offsets):
    with pytest.raises(RuntimeError, match="offsets"):
        nn.EmbeddingBag(3, 2)(torch.arange(3), torch.tensor(offsets))
