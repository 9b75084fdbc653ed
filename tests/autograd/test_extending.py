"""`autograd.Function`, `gradcheck` and `autograd.functional`."""

import pytest

import rushlight as torch
from rushlight.autograd import Function, gradcheck, gradgradcheck


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def power(library, fault=1):
    class Power(library.autograd.Function):
        @staticmethod
        def forward(ctx, x, exponent):
            ctx.save_for_backward(x)
            ctx.exponent = exponent
            order = x.argsort()
            ctx.mark_non_differentiable(order)
            return x**exponent, order, x * 2

        @staticmethod
        def backward(ctx, grad, _, unused):
            (x,) = ctx.saved_tensors
            return fault * grad * ctx.exponent * x ** (ctx.exponent - 1) + 2 * unused, None

    return Power.apply


def test_a_function_is_checked_to_second_order():
    assert gradcheck(power(torch), (doubles(1, 2), 3))
    assert gradgradcheck(power(torch), (doubles(1, 2), 3))


def test_gradcheck_finds_a_wrong_gradient():
    x = doubles(1, 2)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        gradcheck(power(torch, fault=1.01), (x, 3))
    assert not gradcheck(power(torch, fault=1.01), (x, 3), raise_exception=False)
    assert x.tolist() == [1, 2]


def test_gradcheck_of_complex_inputs():
    z = torch.tensor([1 + 2j, 0.5 - 1j], dtype=torch.complex128, requires_grad=True)
    assert gradcheck(lambda z: (z * z.conj().sin(), z.abs()), z)


def several_results(torch):
    x = torch.tensor([2.0, 1.0], requires_grad=True)
    results = power(torch)(x, 3)
    results[0].sum().backward()
    return results, x.grad, type(results[0].grad_fn).__name__


def in_place(torch):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return x.mul_(2)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_dirty(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    y = x * 1
    Double.apply(y[1:])
    (y * y).sum().backward()
    return y, x.grad


def reversal(torch):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    x = torch.ones(2, requires_grad=True)
    (Reverse.apply(x) * 3 + x).sum().backward()
    return x.grad, x.is_leaf


def derivatives(torch):
    functional, x, y = torch.autograd.functional, torch.tensor([0.5, 2.0]), torch.tensor([1.0, -3.0])

    def pair(a, b):
        return a * b.sin(), (a * a).sum()

    def scalar(a):
        return (a**3 * a.flip(0)).sum()

    return (
        functional.jacobian(pair, (x, y)),
        functional.vjp(pair, (x, y), (y, x[0])),
        functional.jvp(pair, (x, y), (y, x)),
        functional.hessian(scalar, x),
        functional.hvp(scalar, x, y),
        functional.vhp(scalar, x, y),
    )


@pytest.mark.parametrize("program", [several_results, in_place, reversal, derivatives])
def test_programs_agree(agrees, program):
    agrees(program)


class Once(Function):
    @staticmethod
    def forward(ctx, x, count):
        ctx.count = count
        return x * x

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return (grad * 2, None)[: ctx.count]


def test_once_differentiable_refuses_a_second_order():
    x = doubles(1)
    (first,) = torch.autograd.grad(Once.apply(x, 2), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        torch.autograd.grad(first, x)


def test_too_few_gradients_are_named():
    with pytest.raises(RuntimeError, match=r"OnceBackward .* \(expected 2, got 1\)"):
        Once.apply(doubles(1), 1).backward()


def test_a_result_keeps_the_attributes_that_forward_gave_it(agrees):
    def program(torch):
        class Round(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                rounded = x.round()
                rounded.exact = x
                return rounded

        return Round.apply(torch.rand(3, requires_grad=True)).exact

    agrees(program)
