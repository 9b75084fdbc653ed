"""Convolution, and the windows of an image as columns."""

import pickle
import tracemalloc

import pytest

import rushlight
from rushlight._base import memo
from rushlight.nn import functional as F
from rushlight.plugin import Backend

SETTINGS = [
    ("conv1d", (2, 4, 9), (6, 2, 3), {"stride": 2, "padding": 4, "groups": 2}),
    ("conv2d", (2, 3, 6, 7), (3, 1, 2, 4), {"padding": "same", "dilation": (3, 1), "groups": 3}),
    ("conv2d", (2, 5, 5), (3, 2, 4, 5), {"padding": (0, 1)}),
    ("conv3d", (1, 2, 4, 5, 3), (2, 2, 2, 3, 1), {"stride": (1, 2, 3), "padding": 1}),
    ("conv_transpose1d", (2, 4, 3), (4, 3, 3), {"dilation": 3, "output_padding": 2, "groups": 2}),
    ("conv_transpose2d", (2, 2, 3, 4), (2, 3, 3, 2), {"stride": (2, 3), "padding": 1, "output_padding": (1, 2)}),
]


def with_two_orders_of_gradients(torch, name, shape, filters, settings, device="cpu", dtype=None):
    channels = filters[1] * settings.get("groups", 1) if "transpose" in name else filters[0]
    operands = [torch.randn(each, dtype=dtype).to(device).requires_grad_() for each in (shape, filters, (channels,))]
    result = getattr(torch.nn.functional, name)(*operands, **settings)
    first = torch.autograd.grad(result.abs().square().mean(), operands, create_graph=True)
    second = torch.autograd.grad(sum(each.abs().square().mean() for each in first), operands)
    return [each.cpu() for each in (result, *first, *second)]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", SETTINGS)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_values_and_gradients(agrees, case, dtype):
    agrees(lambda torch: with_two_orders_of_gradients(torch, *case, dtype=getattr(torch, dtype)))


@pytest.mark.parametrize("case", SETTINGS)
@pytest.mark.parametrize("scratch", [1, 100])
def test_small_tiles_give_the_reference_result(monkeypatch, case, scratch):
    monkeypatch.setattr(Backend, "scratch_elements", scratch)
    memo.forget_all()
    results = []
    for device in ("example", "numpy"):
        rushlight.manual_seed(0)
        results.append(with_two_orders_of_gradients(rushlight, *case, device))
    rushlight.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_known_values():
    line, taps = rushlight.tensor([[1.0, 2, 3, 4]]), rushlight.tensor([[[1.0, 10]]])
    assert F.conv1d(line, taps, padding="same").tolist() == [[21, 32, 43, 4]]
    assert F.conv_transpose1d(line, taps, stride=2).tolist() == [[1, 10, 2, 20, 3, 30, 4, 40]]


@pytest.mark.parametrize("shape", [(64, 4, 48, 48), (1, 4, 384, 384)])
@pytest.mark.eager
def test_decomposition_needs_no_buffer_of_all_windows(shape):
    x = rushlight.ones(shape, device="example", requires_grad=True)
    weight = rushlight.ones(4, 4, 7, 7, device="example", requires_grad=True)
    tracemalloc.start()
    try:
        F.conv2d(x, weight, padding=3).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes < peak < 16 * x.nbytes  # all windows would take 49 times as much


def test_cost_does_not_grow_with_the_padding():
    line = rushlight.ones(1, 1, 4, device="example")
    assert F.conv1d(line, line[..., :3], dilation=2**40, padding=2**40).tolist() == [[[1, 1, 1, 1]]]
    assert F.max_pool1d(line, 2**40, padding=2**39).tolist() == [[[1]]]


def test_empty_batch(agrees):
    def program(torch):
        layer = torch.nn.Conv2d(2, 3, 2)
        result = layer(torch.ones(0, 2, 4, 4))
        result.sum().backward()
        return result, layer.weight.grad, layer.bias.grad

    agrees(program)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Conv2d(4, 6, 3, 2, 1, 2, 2, False, "reflect"),
        lambda nn: nn.Conv2d(4, 4, (2, 3), padding="same", padding_mode="circular"),
        lambda nn: nn.Conv2d(4, 2, 1, padding="valid", padding_mode="replicate"),
        lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2),
    ],
)
def test_layers_start_print_and_pickle_as_in_pytorch(agrees, make):
    def program(torch):
        layer = pickle.loads(pickle.dumps(make(torch.nn)))
        return repr(layer), layer.state_dict(), layer(torch.randn(2, 4, 6, 5))

    agrees(program)


@pytest.mark.parametrize("name", ["LazyConv2d", "LazyConvTranspose2d"])
def test_lazy_layers(agrees, name):
    def program(torch):
        layer = getattr(torch.nn, name)(6, 3, groups=2)
        return repr(layer), layer(torch.randn(2, 4, 5, 5)), repr(layer)

    agrees(program)


def test_output_size_of_a_transposed_layer():
    layer, x = rushlight.nn.ConvTranspose1d(1, 1, 3, 2), rushlight.ones(1, 1, 4)
    assert layer(x, output_size=[10]).shape == (1, 1, 10)
    with pytest.raises(ValueError, match=r"valid sizes range from \[9\] to \[10\]"):
        layer(x, output_size=[11])


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((1, 3, 4, 4), {}, "to have 2 channels, but got 3"),
        ((1, 2, 2, 4), {}, "Kernel size can't be greater than actual input size"),
        ((4, 4), {}, r"Expected 3D \(unbatched\) or 4D"),
        ((1, 2, 4, 4), {"stride": 0}, "non-positive stride"),
        ((1, 2, 4, 4), {"padding": -1}, "negative padding"),
        ((1, 2, 4, 4), {"padding": "same", "stride": 2}, "not supported for strided"),
        ((1, 2, 4, 4), {"bias": rushlight.ones(1)}, "bias to be 1-dimensional with 2 elements"),
    ],
)
def test_refusals(shape, settings, message):
    with pytest.raises(RuntimeError, match=message):
        F.conv2d(rushlight.ones(shape), rushlight.ones(2, 2, 3, 3), **settings)


@pytest.mark.parametrize("settings", [(3, 1, 1, 1), ((2, 3), (2, 1), (0, 2), (5, 2)), (2, 1, 0, 2)])
def test_fold_and_unfold(agrees, settings):
    def program(torch):
        x = torch.randn(2, 3, 7, 6, requires_grad=True)
        columns = torch.nn.functional.unfold(x, *settings)
        image = torch.nn.functional.fold(columns.square(), (7, 6), *settings)
        return columns, image, torch.autograd.grad(image, x, torch.randn(2, 3, 7, 6))

    agrees(program, atol=1e-5)
