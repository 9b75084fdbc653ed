import copy

import pytest

import rushlight as torch


def subclass(library):
    class Tagged(library.Tensor):
        pass

    return Tagged


@pytest.mark.parametrize(
    "statement",
    """x+1 2*x plain+x plain.add(x) -x x[0] x.T x.data x.sum() x.max(0).values x.split(1)[0] x@plain x>0 x.clone()
    x.detach() x.add_(1) plain.add_(x) torch.cat([plain,x]) torch.zeros_like(x) torch.linalg.norm(x) x.shape x.tolist()
    copy.copy(x) torch.nn.Parameter(plain)*2 torch.nn.Linear(2,2)(x)""".split(),
)
def test_results_have_the_class_that_pytorch_gives_them(agrees, statement):
    def program(torch):
        scope = {"torch": torch, "copy": copy, "plain": torch.ones(2, 2)}
        return type(eval(statement, scope | {"x": torch.ones(2, 2).as_subclass(subclass(torch))})).__name__

    agrees(program)


def test_gradients_flow_through_a_subclass():
    leaf = torch.tensor([1.0, 2.0], requires_grad=True)
    tagged = leaf.as_subclass(subclass(torch))
    (tagged * tagged).sum().backward()
    assert type(leaf.grad) is torch.Tensor
    assert leaf.grad.tolist() == [2, 4]


def test_a_subclass_sees_each_call_once():
    calls = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    assert repr(torch.std(Logged([1.0, 3.0])).floor()) == "Logged(1.)"
    assert calls[:2] == [torch.std, torch.Tensor.floor]


class Constant:
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return NotImplemented if func is torch.sum else func.__name__


def test_another_class_can_stand_for_a_tensor():
    assert torch.mean(Constant()) == "mean"
    assert torch.add(torch.ones(1), Constant()) == "add"
    assert torch.ones(1) * Constant() == "mul"
    with pytest.raises(TypeError, match=r"no implementation found for 'torch\.sum'"):
        torch.sum(Constant())


def test_users_functions_can_follow_the_protocol():
    def double(value):
        if torch.overrides.has_torch_function([value]):
            return torch.overrides.handle_torch_function(double, [value], value)
        return value * 2

    assert (double(Constant()), double(torch.tensor(2)).item()) == ("double", 4)


def test_questions_about_an_object_are_not_put_to_it(agrees):
    def program(torch):
        class Loud(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return "asked"

        x, loud = torch.ones(1), torch.Tensor._make_subclass(Loud, torch.ones(1))
        return torch.is_tensor(loud), torch.is_storage(loud), x._cdata == x._cdata, x._cdata == x.detach()._cdata

    agrees(program)
