"""`register_backward_hook` sees a module's last op as one, however many nodes it has here."""

import pytest

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-full backward hook")

LAYERS = """ReLU(True) LeakyReLU(0.25) LeakyReLU(0.25,True) GLU() Hardshrink() Threshold(0.1,2) SiLU(True)
AdaptiveAvgPool2d(3) AdaptiveMaxPool2d(3) MaxPool2d(2) Upsample(7,mode='bilinear') ReflectionPad2d(1) Conv2d(4,2,1)
Conv2d(4,2,1,bias=False) BatchNorm2d(4) LayerNorm((4,4)) Sequential(nn.Flatten(),nn.Linear(64,2))
Sequential(nn.Flatten(),nn.Linear(64,2,False)) Sequential(nn.Conv2d(4,2,1),nn.LeakyReLU())""".split()


@pytest.mark.parametrize("layer", LAYERS)
def test_a_hook_sees_and_replaces_the_gradients_of_the_arguments(agrees, layer):
    def program(torch):
        def hook(_, inputs, outputs):
            seen.append((inputs, outputs))
            return tuple(each if each is None else each.clamp(min=0) for each in inputs)

        module, seen = eval(f"nn.{layer}", {"nn": torch.nn}), []
        x = torch.randn(2, 4, 4, 4, requires_grad=True)
        module.register_backward_hook(hook)
        result = module(x.clone())
        result.backward(torch.randn(result.shape))
        return seen, x.grad

    agrees(program, atol=1e-5)


def test_a_module_and_its_container_share_their_last_op(agrees):
    def program(torch):
        model, seen = torch.nn.Sequential(torch.nn.GLU()), []
        x = torch.randn(4, requires_grad=True)
        for module in model.modules():
            module.register_backward_hook(lambda module, *grads: seen.append((type(module).__name__, grads)))
        (model(x).sum() + x.square().sum()).backward()
        return seen, x.grad

    agrees(program)


def test_an_op_that_pytorch_composes_is_one_too():
    layer, x, seen = rushlight.nn.Softsign(), rushlight.ones(1, requires_grad=True), []
    layer.register_backward_hook(lambda _, inputs, outputs: seen.extend(inputs))
    layer(x).backward()
    assert [each.item() for each in seen] == [0.25]
