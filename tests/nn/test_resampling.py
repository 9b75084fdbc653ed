"""Interpolation, grid sampling and padding."""

import math

import pytest

import rushlight
from rushlight.nn import functional as F

FILTERS = [
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True, "antialias": True},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bicubic", "antialias": True},
    {"mode": "lanczos", "antialias": True},
]
TARGETS = [{"size": (5, 31)}, {"scale_factor": (1.05, 0.37)}, {"scale_factor": 1.7, "recompute_scale_factor": True}]


@pytest.mark.parametrize("settings", [*FILTERS, {"mode": "nearest-exact"}, {"mode": "area"}])
def test_interpolation(agrees, settings):
    def program(torch):
        x = torch.randn(2, 2, 13, 17, requires_grad=True)
        return [torch.nn.functional.interpolate(x, **target, **settings) for target in TARGETS]

    agrees(program, atol=2e-5)


@pytest.mark.parametrize("settings", FILTERS)
def test_bytes_are_resized_to_the_bit(agrees, oracle, settings):
    if oracle.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("elsewhere PyTorch resizes bytes in floating point")

    def program(torch):
        x = torch.randint(256, (1, 3, 23, 19), dtype=torch.uint8)
        return torch.nn.functional.interpolate(x, (7, 40), **settings)

    agrees(program)


def test_nearest_rounds_coordinates_as_pytorch_does(agrees):
    def program(torch):
        lines = [torch.arange(float(size)).view(1, 1, -1) for size in (3, 14, 26, 100, 333)]
        resize = torch.nn.functional.interpolate
        modes = ("nearest", "nearest-exact")
        return [resize(x, count, mode=mode) for x in lines for count in (7, 22, 46, 82, 141) for mode in modes]

    agrees(program)


def test_known_values():
    line = rushlight.tensor([[[0.0, 4, 8]]])
    assert F.interpolate(line, 6, mode="linear").tolist() == [[[0, 1, 3, 5, 7, 8]]]
    assert F.interpolate(line, 5, mode="linear", align_corners=True).tolist() == [[[0, 2, 4, 6, 8]]]
    assert F.pad(line, (2, -1), "reflect").tolist() == [[[8, 4, 0, 4]]]
    assert F.pad(line, (-1, 2), "circular").tolist() == [[[4, 8, 4, 8]]]


def test_an_unchanged_size_still_gives_a_copy():
    x = rushlight.ones(1, 1, 2, 2)
    for result in (F.interpolate(x, 2), F.interpolate(x, 2, mode="bilinear"), F.pad(x, (0,) * 4, "reflect")):
        result.zero_()
    assert x.sum().item() == 4


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
def test_a_spatial_transformer(agrees, mode, padding_mode):
    def program(torch):
        F = torch.nn.functional
        x, theta = (torch.randn(shape).double().requires_grad_() for shape in [(2, 3, 5, 4), (2, 2, 3)])
        result = F.grid_sample(x, F.affine_grid(theta, (2, 3, 6, 3), False), mode, padding_mode, False)
        return result, torch.autograd.grad(result.square().sum(), (x, theta))

    agrees(program)


def test_points_outside_read_nothing():
    image = rushlight.full((1, 1, 2, 2), math.inf)
    grid = rushlight.tensor([[[[5.0, 0], [-1e30, 0]]]])
    assert F.grid_sample(image, grid, align_corners=False).tolist() == [[[[0, 0]]]]


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("widths", [(3, 2, 1, 4), (-1, 2, 2, -2)])
def test_padding_to_the_second_order(agrees, mode, widths):
    def program(torch):
        x = torch.randn(2, 5, 4, dtype=torch.float64, requires_grad=True)
        result = torch.nn.functional.pad(x, widths, mode)
        (first,) = torch.autograd.grad(result.square().sum(), x, create_graph=True)
        return result, first, torch.autograd.grad(first.square().sum(), x)

    agrees(program)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
@pytest.mark.parametrize(("channels", "others"), [(1, ()), (1, (1,)), (1, (128,)), (4, (1, 2))])
def test_the_nearest_element_at_a_tie(agrees, mode, dtype, channels, others):
    def program(torch):
        for size, length in (2, 41), (2, 97), (2, 109), (4, 82), (8, 94), (14, 92), (6, 141), (25, 115), (8, 164):
            image = torch.arange(size).to(getattr(torch, dtype)).expand(1, channels, *others, size)
            image = image.contiguous(memory_format=torch.channels_last_3d) if channels > 1 else image
            yield torch.nn.functional.interpolate(image, (*others, length), mode=mode)[0, 0].flatten()[:length]

    agrees(lambda torch: list(program(torch)))


def test_bicubic_bytes_keep_an_axis_whose_size_stays(agrees):
    def program(torch):
        image = torch.randint(256, (1, 3, 5, 8), dtype=torch.uint8)
        return torch.nn.functional.interpolate(image, scale_factor=(1.1, 2), mode="bicubic")

    agrees(program)


@pytest.mark.parametrize("rank", [2, 3])
def test_sampling_at_points_that_are_not_finite(agrees, rank):
    def program(torch):
        grid = torch.zeros(1, *[1] * (rank - 1), 4, rank)
        grid[..., 0] = torch.tensor([math.inf, -math.inf, math.nan, 0.3])
        return torch.nn.functional.grid_sample(torch.rand(1, 1, *[2] * rank), grid, align_corners=False)

    agrees(program)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_the_gradient_at_a_fractional_scale_is_that_of_the_result(mode):
    image = rushlight.rand(1, 1, 3, 4, dtype=rushlight.float64, requires_grad=True)
    assert rushlight.autograd.gradcheck(lambda x: F.interpolate(x, scale_factor=(1.3, 1.2), mode=mode), image)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize(("channels", "points"), [(1, 50), (3, 300), (4, 300), (9, 50), (3, 0)])
def test_grid_sample_gives_the_same_with_and_without_a_gradient(aligned, channels, points):
    rushlight.manual_seed(0)
    image, grid = rushlight.randn(2, channels, 9, 14), rushlight.randn(2, 3, points, 2)
    grid[0, 0, :1, 0], grid[1, 0, :1, 1] = float("nan"), float("inf")
    plain = F.grid_sample(image, grid, align_corners=aligned)
    recorded = F.grid_sample(image, grid.requires_grad_(), align_corners=aligned)
    rushlight.testing.assert_close(plain, recorded, equal_nan=True, check_stride=True)
