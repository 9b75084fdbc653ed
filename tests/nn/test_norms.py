import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight.nn.functional._normalization import joint_batch_norm

LAYERS = {
    "batch": lambda nn: nn.BatchNorm2d(4),
    "cumulative": lambda nn: nn.BatchNorm2d(4, momentum=None, bias=False),
    "untracked": lambda nn: nn.BatchNorm2d(4, affine=False, track_running_stats=False),
    "sync": lambda nn: nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.BatchNorm2d(4))),
    "lazy batch": lambda nn: nn.LazyBatchNorm2d(),
    "instance": lambda nn: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
    "lazy instance": lambda nn: nn.LazyInstanceNorm2d(),
    "group": lambda nn: nn.GroupNorm(2, 4),
    "layer": lambda nn: nn.LayerNorm(3),
    "layer of a plane": lambda nn: nn.LayerNorm([2, 3], bias=False),
    "rms": lambda nn: nn.RMSNorm(3),
    "local": lambda nn: nn.LocalResponseNorm(2, 0.5),
}


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("name", LAYERS)
def test_training_and_then_evaluating(agrees, name, layout):
    def program(torch):
        layer, results = LAYERS[name](torch.nn), []
        for training in True, True, False:
            x = (torch.randn(3, 4, 2, 3) + 2).contiguous(memory_format=getattr(torch, layout)).requires_grad_()
            y = layer.train(training)(x)
            results += y, torch.autograd.grad(y, [x, *layer.parameters()], torch.rand(y.shape))
            results += [y.stride()] * (name not in ("rms", "local"))
            for parameter in layer.parameters():
                torch.nn.init.normal_(parameter)
        return results, repr(layer), dict(layer.state_dict())

    agrees(program, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, b: F.layer_norm(x, [3], w, b),
        lambda x, w, b: F.rms_norm(x, [3], w * b),
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda x, w, b: F.group_norm(x, 1, w, b),
    ],
)
def test_second_order(function):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3, 3), 3, 3)]
    plain, recorded = (
        torch.autograd.grad(function(*inputs).sin().sum(), inputs, create_graph=c) for c in (False, True)
    )
    torch.testing.assert_close(plain, recorded)
    assert torch.autograd.gradgradcheck(function, inputs)


@pytest.mark.parametrize("device", ["cpu", "numpy", "example"])
def test_a_large_mean_does_not_swamp_the_variance(device):
    x = torch.tensor([[-1.0, 1.0] * 40], device=device) + 1e6
    for y in F.layer_norm(x, [80]), F.batch_norm(x.T, None, None, training=True):
        assert y.flatten().tolist() == pytest.approx([-1, 1] * 40, abs=1e-4)


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("name", ["batch", "layer", "group"])
def test_half_inputs(agrees, name, converted):
    def program(torch):
        layer, x = LAYERS[name](torch.nn), (torch.randn(3, 4, 2, 3) * 300).half().requires_grad_()
        y = (layer.half() if converted else layer)(x / 10)
        return y, torch.autograd.grad(y[0].sum(), [x, *layer.parameters()]), dict(layer.state_dict())

    agrees(program, rtol=1e-2, atol=1e-2)


def test_training_after_evaluating_leaves_that_graph_usable():
    layer, x = nn.BatchNorm1d(2), torch.tensor([[1.0, 2.0], [3.0, 6.0]])
    y = layer.eval()(x)
    layer.train()(x)
    y.sum().backward()
    assert layer.weight.grad.tolist() == pytest.approx([4, 8], abs=1e-3)
    assert layer.running_var.tolist() == pytest.approx([1.1, 1.7])


def test_checkpoints_load_without_a_batch_count_and_into_a_lazy_layer():
    state = {name: torch.full([2], 3.0) for name in ("weight", "bias", "running_mean", "running_var")}
    for layer in nn.BatchNorm1d(2), nn.LazyBatchNorm1d():
        layer.load_state_dict(state)
        assert layer.eval()(torch.full([1, 2], 3.0)).tolist() == [pytest.approx([3, 3])]


def test_two_processes_with_one_batch_normalise_as_if_it_were_repeated():
    torch.manual_seed(0)
    x, outer, layer = torch.randn(3, 2, 4, requires_grad=True), torch.randn(3, 2, 4), nn.BatchNorm1d(2)
    running = torch.zeros(2), torch.ones(2)
    joint = joint_batch_norm(x, *running, None, None, 0.1, 1e-5, lambda total: total.mul_(2))
    repeated = layer(x.repeat(2, 1, 1))
    torch.testing.assert_close((joint, *running), (repeated[:3], layer.running_mean, layer.running_var))
    expected = torch.autograd.grad(repeated, x, outer.repeat(2, 1, 1) / 2)
    torch.testing.assert_close(torch.autograd.grad(joint, x, outer), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda torch: torch.nn.BatchNorm1d(3)(torch.ones(1, 3)),
        lambda torch: torch.nn.BatchNorm1d(1)(torch.ones(2, 3)),
        lambda torch: torch.nn.BatchNorm2d(3)(torch.ones(2, 3)),
        lambda torch: torch.nn.LayerNorm(3)(torch.ones(3, 1)),
        lambda torch: torch.nn.LayerNorm(3)(torch.ones(3, dtype=torch.float64)),
        lambda torch: torch.nn.InstanceNorm1d(2)(torch.ones(2, 2, 1)),
    ],
)
def test_refusals(agrees, call):
    agrees(call, raises=True)
