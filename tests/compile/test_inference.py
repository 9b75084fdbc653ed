"""Packed weights, epilogues and channels-last temporaries change nothing but rounding."""

import gc
import itertools
import math
import random

import numpy as np
import pytest

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import nn
from rushlight._base import layout
from rushlight._dispatch import deferring
from rushlight._dispatch.remapping import Remap
from rushlight.compiler import explain

pytestmark = pytest.mark.skipif(
    not hasattr(deferring, "native") or torch.device("cpu")._backend.describe().startswith("NumPy"),
    reason="needs the C extensions",
)


@pytest.fixture(autouse=True)
def _inferring():
    """While there is a witness, every queue gets a program at once."""
    torch.manual_seed(0)
    deferring.witnesses.append(witness := lambda *_: None)
    with torch.no_grad():
        yield
    deferring.witnesses.remove(witness)


class Formula(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def unit(inputs, outputs, size=3, stride=1, groups=1, activation=nn.ReLU, rank=2, dilation=1):
    conv, norm = getattr(nn, f"Conv{rank}d"), getattr(nn, f"BatchNorm{rank}d")(outputs)
    for each in norm.running_var, norm.weight:
        each.uniform_(1, 2)
    for each in norm.running_mean, norm.bias:
        each.normal_(0, 0.2)
    return nn.Sequential(
        conv(inputs, outputs, size, stride, size // 2 * dilation, dilation, groups), norm, activation()
    )


def linear_unit(*arguments):
    return unit(*arguments, activation=nn.Identity)


def in_place_block(x, body, shortcut):
    out = body(x)
    out += shortcut(x)
    return out.relu_()


def residual(*body):
    return Formula(lambda x, body: x + body(x), nn.Sequential(*body))


def excite(channels):
    gate = nn.Sequential(nn.Conv2d(channels, 8, 1), nn.SiLU(), nn.Conv2d(8, channels, 1), nn.Sigmoid())
    return Formula(lambda x, gate: x * gate(x.mean((2, 3), keepdim=True)), gate)


def u_net(x, down, middle, up, last):
    skip = down(x)
    return last(torch.cat([skip, up(middle(F.max_pool2d(skip, 2)))], 1))


def next_block(x, spatial, norm, mlp):
    return x + mlp(norm(spatial(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


def mlp(width):
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


MODELS = {
    "resnet": lambda: [
        unit(3, 32, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        Formula(in_place_block, nn.Sequential(unit(32, 32), linear_unit(32, 32)), nn.Identity()),
        Formula(in_place_block, nn.Sequential(unit(32, 40, 3, 2), linear_unit(40, 40)), linear_unit(32, 40, 1, 2)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(40, 10),
    ],
    "mobile": lambda: [
        unit(3, 12, 3, 2, activation=nn.ReLU6),
        residual(unit(12, 36, 1, activation=nn.Hardswish), unit(36, 36, 5, 1, 36), excite(36), linear_unit(36, 12, 1)),
        unit(12, 12, 3, 2, 12, activation=nn.SiLU),
    ],
    "grouped": lambda: [unit(3, 24), unit(24, 24, groups=2), unit(24, 24, groups=12), unit(24, 48, groups=24)],
    "dilated": lambda: [unit(3, 16), unit(16, 16, dilation=3), unit(16, 16, groups=16, dilation=2), nn.AvgPool2d(2)],
    "u-net": lambda: [
        Formula(u_net, unit(3, 16), unit(16, 32), nn.Upsample(scale_factor=2), unit(48, 16)),
        Formula(u_net, unit(16, 16), unit(16, 32), nn.ConvTranspose2d(32, 8, 2, 2), nn.Conv2d(24, 2, 1)),
        Formula(u_net, unit(2, 8), unit(8, 8), nn.Upsample(scale_factor=2, mode="bilinear"), unit(16, 9)),
    ],
    "normalised": lambda: [
        nn.Conv2d(3, 16, 3),
        nn.GroupNorm(4, 16),
        nn.SiLU(),
        nn.Conv2d(16, 16, 3, padding=1, padding_mode="reflect"),
        nn.InstanceNorm2d(16),
        nn.PReLU(16),
        nn.Conv2d(16, 16, 2),
        nn.PixelShuffle(2),
        nn.Softmax(1),
    ],
    "convnext": lambda: [
        nn.Conv2d(3, 24, 4, 4),
        *(Formula(next_block, nn.Conv2d(24, 24, 7, 1, 3, groups=24), nn.LayerNorm(24), mlp(24)) for _ in range(2)),
    ],
    "vit": lambda: [
        Formula(lambda x, patches: patches(x).flatten(2).transpose(1, 2), nn.Conv2d(3, 32, 8, 8)),
        nn.TransformerEncoderLayer(32, 4, 48, batch_first=True),
        residual(nn.LayerNorm(32), mlp(32)),
    ],
    "signals": lambda: [nn.Flatten(2), unit(3, 20, 9, 4, rank=1), residual(unit(20, 20, 3, 1, 20, rank=1))],
    "volumes": lambda: [nn.Unflatten(2, (4, -1)), unit(3, 9, rank=3), unit(9, 9, 3, 2, 9, rank=3), unit(9, 8, rank=3)],
    "sliced": lambda: [
        unit(3, 32),
        Formula(lambda x, a, b: a(x[:, :16, 1:]) * b(x[:, 16:, :-1]) + x[:1, 3:4, 1:], unit(16, 8), unit(16, 8)),
        nn.Flatten(),
    ],
}


def settled(function, *inputs):
    """The function compiled, and the kernels that it runs once its weights count as steady."""
    compiled = torch.compile(function)
    compiled(*inputs)
    return compiled, [line.split()[0] for line in explain(function, *inputs).splitlines() if " -> " in line]


def agree(got, expected, tolerance=2e-5):
    for ours, theirs in zip(*([each] if torch.is_tensor(each) else each for each in (got, expected)), strict=True):
        assert ours.stride() == theirs.stride()
        scale = float(theirs.nan_to_num(0, 0, 0).abs().max())
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("shape", "dtype", "format"),
    [
        ((1, 3, 64, 48), torch.float32, torch.contiguous_format),
        ((3, 3, 24, 40), torch.float32, torch.contiguous_format),
        ((2, 3, 32, 24), torch.float32, torch.channels_last),
        ((2, 3, 24, 24), torch.float16, torch.contiguous_format),
    ],
)
def test_models_agree_with_eager(name, shape, dtype, format):
    model = nn.Sequential(*MODELS[name]()).eval().to(dtype)
    x, other = (torch.randn(shape).to(dtype, memory_format=format) for _ in range(2))
    compiled, kernels = settled(model, x)
    assert "fused_conv" in kernels
    for each in x, other:
        agree(compiled(each), model(each), 2e-5 if dtype is torch.float32 else 1e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("calls", [0, 200])
def test_a_residual_block_is_two_launches_on_images(dtype, calls):
    """That is so before and after the ops have shortcuts."""
    body = nn.Sequential(unit(16, 16, activation=nn.ReLU6), linear_unit(16, 16))
    model, x = Formula(in_place_block, body, nn.Identity()).eval().to(dtype), torch.randn(2, 16, 9, 9).to(dtype)
    for _ in range(calls):
        model(x)
    settled(model, x)
    assert [line.split()[0] for line in explain(model, x).splitlines() if "9, 9]" in line] == ["fused_conv"] * 2


def _by_numpy(weight):
    weight.detach().numpy()[0] *= 2


def _by_compiled_code(weight):
    torch.compile(lambda: weight.mul_(2))()


def _by_an_optimiser(weight):
    weight.grad = torch.ones_like(weight)
    torch.optim.SGD([weight], 0.1).step()


CHANGES = {
    "in place": lambda weight: weight.mul_(2),
    "through a view": lambda weight: weight[1].fill_(0.5),
    "through data": lambda weight: weight.data.add_(0.1),
    "by new data": lambda weight: setattr(weight, "data", weight.data * 2),
    "by an index": lambda weight: weight.index_fill_(0, torch.tensor([2]), 0.5),
    "by a draw": lambda weight: weight.normal_(),
    "by numpy": _by_numpy,
    "by compiled code": _by_compiled_code,
    "by an optimiser": _by_an_optimiser,
}


@pytest.mark.parametrize("wrap", [torch.compile, torch.capture])
@pytest.mark.parametrize("change", CHANGES)
def test_weights_stay_live(change, wrap):
    model = nn.Sequential(unit(8, 16), unit(16, 16, groups=16), nn.Flatten(2), nn.Linear(36, 8)).eval()
    x, compiled = torch.randn(2, 8, 6, 6), wrap(model)
    for parameter in [each for each in model.parameters() if each.dim() > 1] + [model[0][1].weight] * (
        "new" not in change
    ):
        for _ in range(3):
            before = compiled(x)
        CHANGES[change](parameter)
        agree(after := compiled(x), model(x))
        assert not torch.allclose(before, after)


def test_a_weight_that_numpy_shares_is_never_stale():
    model, x = nn.Linear(16, 16), torch.randn(9, 16)
    compiled, _ = settled(model, x)
    shared = model.weight.detach().numpy()
    for _ in range(6):
        shared *= 2
        agree(compiled(x), model(x))


HAZARDS = {
    "sums that escape": lambda x, layer: [y := layer(x), y.relu()],
    "sums that are read twice": lambda x, layer: (y := layer(x)).relu() + y,
    "sums added to themselves": lambda x, layer: (y := layer(x)) + y,
    "sums added to their transpose": lambda x, layer: (y := layer(x)) + y.mT,
    "sums that are broadcast": lambda x, layer: layer(x) + torch.ones(3, 1, 1, 1, 1),
    "a part of the sums": lambda x, layer: [y := layer(x), y[:, 1:].relu_()],
    "a source that changes": lambda x, layer: (layer(z := x * 2), z.neg_())[0] + z,
    "a source that is the target": lambda x, layer: (z := x * 2).add_(layer(z)),
    "a scale that changes": lambda x, layer: (layer(x) * (z := x[0, :, :1, :1] * 2), z.neg_())[0].relu(),
    "a scale for each place": lambda x, layer: layer(x) * x[0, 0],
    "a scale after a clamp": lambda x, layer: layer(x).relu() * x[0, :, :1, :1],
    "a sum after a clamp": lambda x, layer: layer(x).relu() + x,
    "two clamps": lambda x, layer: layer(x).clamp(max=-0.1).clamp(min=0.1),
    "crossed limits": lambda x, layer: layer(x).clamp(0.5, -0.5),
    "a limit that is NaN": lambda x, layer: layer(x).clamp(math.nan, 1),
    "limits that are tensors": lambda x, layer: layer(x).clamp(x, x + 1),
    "an addend for each sample": lambda x, layer: layer(x) + x[:, :, :1, :1],
    "a transposed result": lambda x, layer: layer(x).permute(3, 0, 2, 1).contiguous(),
    "a wider result": lambda x, layer: layer(x).double(),
    "a result that is rounded": lambda x, layer: (layer(x) * 0 + 1.0001).bfloat16().float(),
    "sums that are rounded": lambda x, layer: layer(x * 0).bfloat16().float() + x,
    "sums that are truncated": lambda x, layer: layer(x * 0).int().float() + x,
    "bits of the sums": lambda x, layer: layer(layer(x).view(torch.int32).bitwise_and(2**31 - 1).view(torch.float32)),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_only_what_is_safe_joins_a_layer(name):
    model, x = Formula(HAZARDS[name], nn.Conv2d(8, 8, 3, padding=1)), torch.randn(2, 8, 5, 5)
    compiled, kernels = settled(model, x)
    assert "fused_conv" in kernels
    agree(compiled(x), model(x))


def test_limits_may_change_from_call_to_call():
    layer, x, limit = nn.Linear(8, 8), torch.randn(9, 8), 0.0
    compiled, kernels = settled(lambda x: layer(x).clamp(min=limit), x)
    assert kernels == ["fused_conv"]
    limit = 0.25
    agree(compiled(x), layer(x).clamp(min=0.25))


@pytest.mark.parametrize("value", [math.nan, math.inf, 3e38])
def test_what_is_not_finite_reaches_only_its_own_windows(value):
    layer, x = nn.Conv2d(32, 32, 3, padding=1), torch.randn(1, 32, 24, 24)
    compiled, _ = settled(layer, x)
    x[0, 3, 9, 9] = value
    torch.testing.assert_close(compiled(x), layer(x), equal_nan=True)


def test_filters_that_count_are_exact():
    weight, mask = torch.ones(32, 32, 3, 3), (torch.rand(1, 1, 24, 24) < 0.1).float().repeat(1, 32, 1, 1)
    compiled, _ = settled(lambda x: F.conv2d(x, weight), mask)
    assert torch.equal(compiled(mask), F.conv2d(mask, weight))


@pytest.mark.parametrize("channels", [32, 256])
def test_the_error_of_a_transformed_convolution_is_as_documented(channels):
    layer, x = nn.Conv2d(channels, 64, 3, padding=1), torch.randn(1, channels, 28, 28)
    compiled, _ = settled(layer, x)
    exact = F.conv2d(x.double(), layer.weight.double(), layer.bias.double(), padding=1)
    assert (compiled(x) - exact).abs().max() < 5e-6 * exact.abs().max()


@pytest.mark.parametrize("name", ["resnet", "mobile", "u-net", "vit"])
def test_results_do_not_depend_on_the_threads(name):
    model, x = nn.Sequential(*MODELS[name]()).eval(), torch.randn(2, 3, 96, 80)
    (compiled, _), before, results = settled(model, x), torch.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            torch.set_num_threads(threads)
            results.append(compiled(x))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(each, results[0]) for each in results)


def test_all_shapes_share_one_packed_copy():
    layer = nn.Linear(512, 512)
    stats, size = layer.weight.device._backend.memory_stats, layer.weight.nbytes
    gc.collect()
    before = stats().allocated
    for rows in 8, 9, 33:
        settled(layer, torch.randn(rows, 512))
    assert round((stats().allocated - before) / size) == 1
    layer.weight.zero_()
    assert stats().allocated - before < size / 2


def test_a_remapped_view_has_the_same_elements():
    draw, followed = random.Random(0), 0
    for _ in range(500):
        shape = tuple(draw.choice([1, 2, 3, 4, 6]) for _ in range(4))
        old, new = (layout.strides_in_order(shape, draw.sample(range(4), 4)) for _ in range(2))
        moves = {np.dot(at, old): np.dot(at, new) for at in itertools.product(*map(range, shape))}
        sizes, strides = (draw.randint(1, 3), draw.randint(1, 3)), (draw.choice(old), draw.randint(0, 6))
        shift = draw.randrange(len(moves))
        if found := Remap(shape, old, new).view(shift, sizes, strides):
            followed += 1
            for at in itertools.product(*map(range, sizes)):
                assert moves[shift + np.dot(at, strides)] == found[0] + np.dot(at, found[1])
    assert followed > 100
