import copy

import pytest

import rushlight as torch
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.nn import functional as F


def leaves(dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    "shapes", [[(3,), (2, 3), (2,)], [(2, 3), (1, 3)], [(2, 1, 3), (2, 3), ()], [(2, 3), (3,)], [(0, 3), (2, 3), (2,)]]
)
def test_linear_and_its_derivatives(dtype, shapes):
    input, weight, *bias = operands = leaves(dtype, *shapes)
    torch.testing.assert_close(F.linear(*operands), input @ weight.t() + sum(bias))
    assert gradcheck(F.linear, operands)
    assert gradgradcheck(F.linear, operands)


def test_a_layer_without_inputs_gives_its_bias():
    assert torch.nn.Linear(0, 2)(torch.ones(3, 0)).tolist() == [[0, 0]] * 3


def test_linear_saves_only_what_backward_needs():
    (input,), weight = leaves(torch.float32, (1, 2)), torch.ones(1, 2)
    hidden = input * 1
    result = F.linear(hidden, weight)
    hidden.zero_()
    result.backward()
    assert input.grad.tolist() == [[1, 1]]


def test_bilinear():
    a, b, weight, bias = leaves(torch.float64, (2, 1, 3), (2, 1, 4), (5, 3, 4), (5,))
    torch.testing.assert_close(F.bilinear(a, b, weight, bias), torch.einsum("...i,kij,...j", a, weight, b) + bias)
    with pytest.raises(RuntimeError, match="expected the shapes"):
        F.bilinear(b, a, weight)


def test_a_lazy_layer_becomes_the_layer_that_the_seed_gives():
    torch.manual_seed(0)
    lazy = copy.deepcopy(torch.nn.LazyLinear(2)).double()
    weight = lazy.weight
    with pytest.raises(ValueError, match="uninitialized parameter"):
        torch.nn.init.ones_(weight)
    result = lazy(torch.ones(3, dtype=torch.float64))
    torch.manual_seed(0)
    eager = torch.nn.Linear(3, 2, dtype=torch.float64)
    assert (repr(lazy), lazy.weight is weight, type(weight)) == (repr(eager), True, torch.nn.Parameter)
    assert torch.equal(result, eager(torch.ones(3, dtype=torch.float64)))
    assert not lazy._forward_pre_hooks


def test_a_lazy_layer_takes_its_shape_from_a_checkpoint():
    lazy, eager = torch.nn.LazyLinear(2), torch.nn.Linear(3, 2)
    lazy.load_state_dict(torch.nn.LazyLinear(2).state_dict())
    lazy.load_state_dict(eager.state_dict())
    assert torch.equal(lazy(torch.ones(3)), eager(torch.ones(3)))
    assert lazy.in_features == 3
