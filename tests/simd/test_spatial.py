"""Convolution, pooling and batch normalisation at sizes that take many tiles, on any number of threads."""

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("instruction_set")

ONES, ZEROS = (1, 1, 1), (0, 0, 0)


def integers(*shape, dtype=np.float32, channels_last=False):
    """Small ones, so that every sum is exact and there are ties."""
    values = np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)
    return np.moveaxis(np.moveaxis(values, -4, -1).copy(), -1, -4) if channels_last else values


def window_counts(volume, taps, stride, padding, dilation):
    return [
        (n + 2 * p - d * (k - 1) - 1) // s + 1
        for n, k, s, p, d in zip(volume, taps, stride, padding, dilation, strict=True)
    ]


@pytest.fixture
def run(launch, native):
    def run(name, like, *inputs, threads=3, **options):
        native.set_num_threads(threads)
        outputs = tuple(np.full_like(each, 77) for each in (like if isinstance(like, tuple) else (like,)))
        return launch(name, outputs, *inputs, **options)

    return run


@pytest.fixture
def check(run):
    def check(name, like, *inputs, **attributes):
        """Exactly the reference's result; and where sums round, the same one on any number of threads."""
        got, expected = (run(name, like, *inputs, device=device, **attributes) for device in ("simd", "numpy"))
        np.testing.assert_array_equal(got[0].astype(np.float64), expected[0].astype(np.float64))
        inexact = inputs[0] / inputs[0].dtype.type(7), *inputs[1:]
        assert len({run(name, like, *inexact, threads=n, **attributes)[0].tobytes() for n in (1, 2, 5)}) == 1

    return check


CONVOLUTIONS = {
    "stem": (1, 2, 3, 20, (1, 61, 75), (1, 7, 7), (1, 2, 2), (0, 3, 3), ONES),
    "several panels": (1, 3, 19, 115, (1, 23, 21), (1, 3, 3), ONES, (0, 1, 1), ONES),
    "several blocks": (1, 2, 150, 140, (1, 7, 7), (1, 3, 3), ONES, (0, 1, 1), ONES),
    "pointwise": (1, 2, 300, 70, (1, 19, 20), ONES, ONES, ZEROS, ONES),
    "pointwise, grouped": (3, 2, 24, 9, (2, 5, 7), ONES, ONES, ZEROS, ONES),
    "pointwise, one place": (1, 50, 24, 19, ONES, ONES, ONES, ZEROS, ONES),
    "pointwise, padded": (1, 2, 24, 19, (1, 9, 10), ONES, ONES, (0, 1, 0), ONES),
    "pointwise, strided": (1, 2, 33, 40, (1, 45, 46), ONES, (1, 2, 2), ZEROS, ONES),
    "depthwise": (37, 2, 1, 1, (1, 45, 50), (1, 3, 3), ONES, (0, 1, 1), ONES),
    "depthwise, strided": (37, 1, 1, 2, (1, 45, 50), (1, 5, 5), (1, 2, 2), (0, 2, 2), ONES),
    "depthwise, small planes": (130, 3, 1, 1, (1, 7, 7), (1, 3, 3), ONES, (0, 1, 1), ONES),
    "depthwise, large filters": (21, 2, 1, 1, (1, 14, 15), (1, 7, 7), ONES, (0, 3, 3), ONES),
    "depthwise, dilated": (9, 2, 1, 1, (3, 37, 41), (2, 4, 3), (1, 2, 1), (1, 3, 2), (1, 3, 2)),
    "depthwise, few and strided": (3, 2, 1, 1, (1, 150, 131), (1, 3, 3), (1, 2, 2), (0, 1, 1), ONES),
    "depthwise, long": (5, 2, 1, 1, (1, 1, 9001), (1, 1, 31), ONES, (0, 0, 15), ONES),
    "narrow groups": (18, 2, 4, 7, (1, 20, 21), (1, 3, 3), ONES, (0, 1, 1), ONES),
    "wide groups": (3, 2, 9, 32, (1, 20, 21), (1, 3, 2), (1, 1, 3), (0, 1, 0), (1, 2, 2)),
    "wide gaps": (1, 1, 5, 17, (1, 1, 5000), (1, 1, 3), (1, 1, 2), (0, 0, 1024), (1, 1, 1025)),
    "patches": (1, 2, 3, 24, (1, 96, 100), (1, 16, 16), (1, 16, 16), ZEROS, ONES),
    "one filter": (1, 1, 1, 1, (1, 130, 150), (1, 5, 5), ONES, (0, 2, 2), ONES),
    "few filters": (1, 19, 6, 2, (1, 20, 21), (1, 3, 3), (1, 2, 1), (0, 1, 1), ONES),
    "few channels": (1, 19, 3, 32, (1, 20, 21), (1, 4, 4), (1, 2, 2), (0, 1, 1), ONES),
    "volume": (1, 2, 5, 18, (13, 14, 15), (3, 3, 3), (2, 1, 1), (1, 2, 1), (1, 2, 1)),
}


def check_convolution(check, groups, n, c, o, volume, taps, stride, padding, dilation, **kind):
    counts = window_counts(volume, taps, stride, padding, dilation)
    x, y = (
        integers(n, groups * channels, *sizes, **kind).reshape(n, groups, channels, *sizes).swapaxes(0, 1)
        for channels, sizes in ((c, volume), (o, counts))
    )
    weight = integers(groups, o, c, *taps, **kind)
    steps = {"stride": stride, "padding": padding, "dilation": dilation}
    for name, out, first, second, sizes in (
        ("conv", y, x, weight, ("od", "oh", "ow")),
        ("conv_transpose", x, y, weight, "dhw"),
        ("conv_weight", weight, y, x, ("kd", "kh", "kw")),
    ):
        bias = [] if out is weight else [integers(groups, out.shape[2], dtype=out.dtype)]
        check(name, out, first, second, *bias, **steps, **dict(zip(sizes, out.shape[3:], strict=True)))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolutions(check, case, channels_last):
    check_convolution(check, *CONVOLUTIONS[case], channels_last=channels_last)


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize("case", ["stem", "several panels", "several blocks", "pointwise", "depthwise"])
def test_convolutions_of_other_dtypes(check, case, dtype):
    check_convolution(check, *CONVOLUTIONS[case], dtype=dtype, channels_last=case == "stem")


POOLS = {
    "adjoining": (37, (1, 51, 67), (1, 2, 2), (1, 2, 2), ZEROS, ONES),
    "adjoining, wide": (11, (1, 10, 91), (1, 3, 4), (1, 3, 4), ZEROS, ONES),
    "overlapping": (150, (1, 30, 33), (1, 3, 3), (1, 2, 2), (0, 1, 1), ONES),
    "apart": (5, (1, 130, 131), (1, 2, 2), (1, 5, 3), (0, 1, 0), ONES),
    "long": (3, (1, 1, 9000), (1, 1, 40), (1, 1, 3), (0, 0, 20), (1, 1, 2)),
    "global": (20, (1, 40, 40), (1, 40, 40), ONES, ZEROS, ONES),
    "volume": (17, (20, 15, 16), (3, 2, 3), (1, 2, 1), ONES, (2, 1, 1)),
}


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.float32, False), (np.float32, True), (np.float64, False)])
@pytest.mark.parametrize("case", POOLS)
def test_pooling(check, case, dtype, channels_last):
    channels, volume, window, stride, padding, dilation = POOLS[case]
    counts = window_counts(volume, window, stride, padding, dilation)
    x, y = (integers(2, channels, *sizes, dtype=dtype, channels_last=channels_last) for sizes in (volume, counts))
    steps = {"window": window, "stride": stride, "padding": padding, "dilation": dilation}
    pooled = dict(zip(("od", "oh", "ow"), counts, strict=True))
    if dilation == ONES:
        divisor = np.broadcast_to(np.int32(2) ** (np.arange(counts[2], dtype=np.int32) % 3), y.shape)
        check("avg_pool", y, x, divisor, **steps)
        check("avg_pool_backward", x, y, divisor, **steps, **dict(zip("dhw", volume, strict=True)))
    x[1, ::2, :, ::7, ::11], x[0, 0] = np.nan, -np.inf
    check("max_pool", y, x, **steps, **pooled)
    check("argmax_pool", y.astype(np.int64), x, **steps, **pooled)
    check("max_pool_backward", x, y, x, **steps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(9, 70, 1100), (40, 3, 3001), (5, 600, 49), (7001, 37, 1), (1030, 300, 1)])
def test_batch_norm_and_its_gradients(run, shape, dtype):
    rng = np.random.default_rng(0)
    grad, x = rng.standard_normal((2, *shape)).astype(dtype)
    x += 100
    x[0, 1, 0], x[:, 2] = 5000, 0.1  # an outlier among the elements that the mean is guessed from; no variance
    weight, bias = rng.standard_normal((2, shape[1])).astype(dtype)
    eps, like = dtype(1e-3), (x, weight, weight)
    statistics = run("batch_norm", like, x, weight, bias, eps)[1:]
    assert statistics[1][2] == 0
    for name, inputs in ("batch_norm", (x, weight, bias)), ("batch_norm_backward", (grad, x, weight, *statistics)):
        alone, shared = (run(name, like, *inputs, eps, threads=threads) for threads in (1, 5))
        assert [each.tobytes() for each in alone] == [each.tobytes() for each in shared]
        for got, expected in zip(alone, run(name, like, *inputs, eps, device="numpy"), strict=True):
            scale = max(abs(expected).max(), 100)  # the mean is rounded too
            np.testing.assert_allclose(got, expected, rtol=0, atol=64 * np.finfo(dtype).eps * scale)


@pytest.mark.parametrize(
    "fault", [{"stride": ZEROS}, {"padding": (0, 0, -1)}, {"dilation": (1, 1, 2**62)}, {"window": (1, 0, 2)}]
)
def test_impossible_windows_are_declined(launch, fault):
    steps = {"window": (1, 2, 2), "stride": ONES, "padding": ZEROS, "dilation": ONES} | fault
    with pytest.raises(NotImplementedError):
        launch("max_pool", integers(1, 3, 3), integers(1, 4, 4), **steps, od=1, oh=3, ow=3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_tile_whose_windows_lie_in_the_padding(run, launch, dtype):
    x, grad = integers(1, 33, 63, dtype=dtype), integers(2, 18, 20, dtype=dtype)
    sliding = {"window": (1, 1, 7), "stride": (2, 2, 3), "padding": ONES, "dilation": ONES}
    expected = launch("max_pool_backward", np.empty_like(x), grad, x, device="numpy", **sliding)
    assert np.array_equal(run("max_pool_backward", x, grad, x, **sliding)[0], expected)
