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
