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


@pytest.mark.parametrize("count", [7, 300])
@pytest.mark.parametrize("options", [{}, {"max_norm": 1.0}, {"padding_idx": 3}])
def test_weighted_bags_of_fewer_and_more_indices_than_rows(agrees, count, options):
    def program(torch):
        table, factors = torch.randn(20, 37).requires_grad_(), torch.randn(count).requires_grad_()
        indices, offsets = torch.randint(1, 20, (count,), dtype=torch.int32), torch.tensor([0, 2, 2, 6]).int()
        bags = torch.nn.functional.embedding_bag(
            indices, table, offsets, mode="sum", per_sample_weights=factors, **options
        )
        return bags, table, torch.autograd.grad(bags, (table, factors), torch.randn(4, 37))

    agrees(program, atol=1e-4)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("length", [2, 9])
def test_bags_pool_what_embedding_looks_up(mode, dtype, length):
    torch.manual_seed(0)
    functional, options = torch.nn.functional, {"scale_grad_by_freq": mode != "max"}
    table, indices = torch.randn(8, 5, dtype=dtype, requires_grad=True), torch.randint(8, (3, length))
    got = functional.embedding_bag(indices, table, mode=mode, **options)
    want = getattr(functional.embedding(indices, table.double(), **options), mode.replace("max", "amax"))(1).to(dtype)
    gradients = [torch.autograd.grad(each.sum(), table) for each in (got, want)]
    torch.testing.assert_close((got, gradients[0]), (want, gradients[1]))


def test_bags_have_every_derivative():
    def bags(table, factors):
        indices = torch.tensor([[0, 2, 2], [1, 0, 3]])
        return torch.nn.functional.embedding_bag(indices, table, mode="sum", per_sample_weights=factors)

    inputs = [torch.randn(*shape, dtype=torch.float64, requires_grad=True) for shape in ((4, 2), (2, 3))]
    assert torch.autograd.gradcheck(bags, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(bags, inputs)
    torch.testing.assert_close(torch.vmap(bags)(*(each[None] for each in inputs))[0], bags(*inputs))
