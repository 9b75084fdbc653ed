"""Operands large enough for tiles, blocks and threads: the reference's result, the same on any number of threads."""

import ml_dtypes
import numpy as np
import pytest

from rushlight.plugin import int64

pytestmark = pytest.mark.usefixtures("instruction_set")

REALS = [np.uint8, np.int16, np.int64, np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
rng = np.random.default_rng(0)


def numbers(*shape, dtype=np.float32):
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values if np.dtype(dtype).kind in "fcV" else (values * 30).astype(np.int64)).astype(dtype)


@pytest.fixture
def agree(launch, native):
    def agree(name, out, *inputs, tolerance=0, **options):
        results = []
        for threads in (1, 2, 5):
            native.set_num_threads(threads)
            results.append(launch(name, out.copy("K"), *inputs, **options))
        assert len({result.tobytes() for result in results}) == 1
        got, expected = results[0], launch(name, out.copy("K"), *inputs, device="numpy", **options)
        if not tolerance:
            assert got.tobytes() == expected.tobytes()
        else:
            got, expected = got.astype(np.float64), expected.astype(np.float64)
            assert abs(got - expected).max() <= tolerance * abs(expected).max()

    return agree


@pytest.mark.parametrize("dtype", [*REALS, np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(301, 417), (3, 20001), (20001, 3), (67, 2, 131)])
def test_transposes(agree, dtype, shape):
    x = numbers(*shape, dtype=dtype).T
    agree("copy", np.empty(x.shape, dtype), x)
    agree("copy", np.empty(x.shape, np.float64), x)
    agree("copy", np.empty_like(x.T[..., ::2]), x.T[..., ::2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fmod", "remainder", "floor_divide"])
def test_remainders_are_exact_next_to_whole_quotients(agree, name, dtype):
    b = numbers(40000, dtype=dtype)
    a = b * (numbers(40000, 1)[:, 0] * np.logspace(0, 6, b.size)).round().astype(dtype)
    for near in (a, np.nextafter(a, 0), a * dtype(1e12)):
        agree(name, np.empty_like(a), near, b)


@pytest.mark.parametrize("dtype", REALS)
def test_broadcasts_scalars_and_masks(agree, dtype):
    x = numbers(203, 1301, dtype=dtype)
    for other in (x[0], x[:, :1], x[0] > 0):
        agree("mul", np.empty_like(x), x, np.broadcast_to(other, x.shape))
    agree("add", np.empty_like(x), x, np.float32(0.3) if x.itemsize == 2 and dtype != np.int16 else dtype(3))


def test_a_streamed_output_may_start_anywhere(launch):
    x = np.arange((1 << 22) + 5, dtype=np.int32)
    out = np.zeros(x.size + 2, np.int32)
    launch("add", out[1:-1], x, x)
    assert np.array_equal(out[1:-1], 2 * x)
    assert out[0] == out[-1] == 0
    assert np.array_equal(launch("copy", out[1:-1], x), x)
    assert out[0] == out[-1] == 0


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 300007), (3, 70001), (517, 523), (40001, 5), (37, 1003)])
@pytest.mark.parametrize("name", ["sum", "sum_squares", "variance", "max", "argmin", "cumsum", "softmax"])
def test_along_rows(agree, name, shape, order):
    x = np.array(numbers(*shape).round(1), order=order)
    out = np.empty(shape if name in ("cumsum", "softmax") else shape[0], np.int64 if name == "argmin" else x.dtype)
    agree(name, out, x, tolerance=0 if name == "argmin" else 2e-6)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("shape", [(1, 70001), (60, 300), (9, 72), (9, 128), (9, 256)])
def test_sorting(agree, dtype, shape):
    x = numbers(*shape, dtype=dtype)
    x[:, ::97] = {"i": np.iinfo(np.int64).min >> 64 - 8 * x.itemsize, "u": 255}.get(x.dtype.kind, np.nan)
    x[:, 1::2] = x[:, 1:2] + np.arange(shape[1] // 2) % 50 * np.float32(2e-7)  # alike in their leading digits
    agree("argsort", np.empty(shape, np.int64), x)
    agree("topk", np.empty(shape, np.int64), x, k=shape[1], largest=True)
    agree("argselect", np.empty(shape[0], np.int64), x, rank=shape[1] // 2)
    for k, largest in ((1, True), (10, False), (60, False), (70, True)):
        agree("topk", np.empty((shape[0], k), np.int64), x, k=k, largest=largest)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.float32, np.float64])
def test_the_first_extreme_is_found_anywhere(launch, dtype):
    n = 20011
    places = np.array([0, 1, 63, 64, 255, 256, 4095, 4096, 8200, 16383, 16384, n - 12, n - 1])
    for peak in (100, np.nan) if np.dtype(dtype).kind == "f" else (100,):
        x = np.tile(np.arange(n) * 50 // n, (places.size, 1)).astype(dtype)
        x[np.arange(places.size), places] = x[:, -1] = peak
        assert np.array_equal(launch("argmax", np.empty_like(places), x), places)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "mean"), [(np.float32, 2**22), (np.float64, 2**51)])
def test_a_large_mean_costs_the_variance_nothing(launch, order, dtype, mean):
    steps = np.random.default_rng(0).integers(3, size=(9, 50001))
    steps[0] = 1
    found = launch("variance", np.empty(9, dtype), np.array(steps + mean, dtype, order=order))
    np.testing.assert_allclose(found, steps.var(1), rtol=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_topk_of_rows_that_keep_improving_or_tie(agree, dtype):
    x = np.array(
        [np.arange(5000), -np.arange(5000), np.zeros(5000), np.full(5000, np.nan), np.arange(5000) % 64], dtype
    )
    for largest in (False, True):
        agree("topk", np.empty((5, 20), np.int64), x, k=20, largest=largest)


@pytest.mark.parametrize("addend", ["row", "column", "whole"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("m", "k", "n"), [(131, 530, 301), (700, 70, 1), (2, 300, 900)])
def test_addmm(launch, native, addend, order, m, k, n):
    native.set_num_threads(3)
    a, b, c = numbers(m, k).round(), numbers(k, n).round(), numbers(m, n).round()
    c = np.broadcast_to({"row": c[:1], "column": c[:, :1], "whole": c}[addend], (m, n))
    assert np.array_equal(launch("addmm", np.empty((m, n), np.float32, order), a, b, c), a @ b + c)


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("k", [2, 77, 1101])
@pytest.mark.parametrize("scale", [1, 2.0**-130])
def test_bfloat16_products_are_summed_in_float32_and_keep_denormals(launch, native, orders, k, scale):
    native.set_num_threads(3)
    a, b = numbers(70, k).round() * scale, numbers(k, 131).round()
    narrow = [np.array(x, ml_dtypes.bfloat16, order=order) for x, order in zip((a, b), orders, strict=True)]
    got = launch("matmul", np.empty((70, 131), ml_dtypes.bfloat16), *narrow)
    assert np.array_equal(got, (a.astype(np.float64) @ b).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("orders", ["CCC", "CFC", "FCF", "CCF"])
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"),
    [
        (1, 131, 530, 301),
        (1, 1600, 9, 70),
        (1, 700, 2100, 1),
        (1, 1, 300, 2100),
        (1, 5, 70, 999),
        (33, 17, 31, 23),
        (1, 19, 6151, 13),
        (1, 2, 9001, 1),
        (1, 23, 700, 600),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 5e-6), (np.float64, 1e-14), (np.float16, 2e-3), (np.int16, 0)]
)
def test_matmul(launch, native, orders, batch, m, k, n, dtype, tolerance):
    def laid_out(rows, cols, order):
        return numbers(batch, rows, cols, dtype=dtype) if order == "C" else numbers(batch, cols, rows, dtype=dtype).mT

    a, b, out = map(laid_out, (m, k, m), (k, n, n), orders)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    native.set_num_threads(1)
    alone = launch("matmul", out.copy("K"), a, b)
    native.set_num_threads(3)
    assert launch("matmul", out, a, b).tobytes() == alone.tobytes()
    assert (
        abs(out - (exact if tolerance else exact.astype(np.int64).astype(dtype))).max() <= tolerance * abs(exact).max()
    )


@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
@pytest.mark.parametrize("whole_rows", [True, False])
def test_take(agree, index_dtype, whole_rows):
    table, values = numbers(40, 1100).round(), numbers(300, 1100).round()
    index = np.broadcast_to(rng.integers(-40, 40, (300, 1 if whole_rows else 1100), index_dtype), values.shape)
    agree("take", np.empty_like(values), np.broadcast_to(table.T, (300, 1100, 40)), index, wrap=True)


@pytest.mark.parametrize("whole_rows", [True, False])
def test_put_adds_duplicates_in_order(launch, native, whole_rows):
    native.set_num_threads(3)
    table, values = numbers(40, 1100), numbers(300, 1100)
    index = np.broadcast_to(rng.integers(40, size=(300, 1 if whole_rows else 1100)), values.shape)
    expected = table.copy()
    np.add.at(expected, (index, np.arange(1100)), values)
    target = np.lib.stride_tricks.as_strided(table, (300, 1100, 40), (0, 4, 4400))
    launch("put", target, index, values, wrap=False, accumulate=True)
    assert np.array_equal(table, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_histogram_is_counted_by_every_thread_or_not_at_all(launch, native, threads, dtype):
    native.set_num_threads(threads)
    totals, index = np.arange(50, dtype=dtype), rng.integers(-50, 50, 100_001)
    target, values = np.lib.stride_tricks.as_strided(totals, (len(index), 50), (0, totals.itemsize)), index // 3
    expected = totals + np.bincount(index % 50, values + 2)
    for value in (values, dtype(2)):
        launch("put", target, index, value, wrap=True, accumulate=True)
    index[[70_000, 90_000]] = 50, 51
    with pytest.raises(IndexError, match="index 50 "):
        launch("put", target, index, values, wrap=True, accumulate=True)
    assert np.array_equal(totals, expected)


@pytest.mark.parametrize("density", [0.001, 0.5, 1])
def test_masks(agree, density):
    mask = rng.random(600011) < density
    agree("nonzero", np.empty(mask.sum(), np.int64), mask, k=int(mask.sum()))
    agree("sum", np.empty((), np.int64), mask)
    for dtype in (np.int16, np.float32, np.float64):
        x = numbers(mask.size, dtype=dtype)
        agree("compress", np.empty(mask.sum(), dtype), x, mask, k=int(mask.sum()))
        agree("decompress", np.empty_like(x), x[mask], mask)


@pytest.mark.parametrize("upper", [False, True])
def test_threads_share_the_rows_of_triangles(agree, upper):
    x = numbers(5, 150, 333)
    agree("triangle", np.empty_like(x), x, diagonal=7, upper=upper)


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_rows_that_overflow_the_cache_are_sorted_stably(agree, dtype):
    x = (numbers(2, 120_000) ** 5 * 1000).round().astype(dtype)
    x[1].sort()
    x[1, -1] = 0
    agree("argsort", np.empty(x.shape, np.int64), x)


@pytest.mark.parametrize("shape", [(1, 70001), (70001, 2), (3, 20000), (300, 301)])
@pytest.mark.parametrize("order", "CF")
def test_masks_are_counted_past_the_range_of_a_byte(agree, shape, order):
    for mask in (np.ones(shape, bool, order), np.asarray(numbers(*shape) > 0, order=order)):
        agree("sum", np.empty(shape[0], np.int64), mask, dtype=int64)


@pytest.mark.parametrize("bits", [24, 50, 51, 52, 53, 62])
def test_integers_convert_and_divide_exactly_where_floats_end(agree, bits):
    x = np.add.outer([-(2**bits), 2**bits], np.arange(-20, 21)).ravel()
    for some in (x, x[abs(x) < 2**bits]):
        for dtype in (np.float32, np.float64):
            agree("copy", np.empty(len(some), dtype), some)
            agree("copy", np.empty_like(some), some.astype(dtype) * dtype(1 - 2**-52))
        for name in ("floor_divide", "remainder", "idiv"):
            for divisors in (some[::-1].copy(), np.int64(-7), np.int64(1)):
                agree(name, np.empty_like(some), some, divisors)


def test_any_nonzero_byte_is_true(launch):
    plain = rng.random(500) < 0.5
    odd = (plain * rng.integers(1, 256, 500, np.uint8)).view(bool)
    assert launch("eq", np.empty(500, bool), odd, plain).all()
    assert np.array_equal(launch("and", np.empty(500, bool), odd, odd[::-1].copy()), plain & plain[::-1])
    assert launch("sum", np.empty((), np.int64), odd) == plain.sum()
    assert launch("argmax", np.empty((), np.int64), odd) == plain.argmax()
    assert np.array_equal(launch("nonzero", np.empty(plain.sum(), np.int64), odd, k=0), np.flatnonzero(plain))
    assert np.array_equal(launch("argsort", np.empty(500, np.int64), odd), np.argsort(plain, stable=True))


def test_positions_past_2_to_the_32(launch):
    x = np.zeros((1 << 32) + 100, np.int8)  # pages that are only read take no memory
    x[-7] = 5
    position = np.array([x.size - 7])
    assert launch("argmax", np.empty((), np.int64), x) == position
    assert launch("take", np.empty(1, np.int8), x[None], position, wrap=False) == 5
    assert launch("copy", np.empty(2, np.float32), x[:: x.size - 7]).tolist() == [0, 5]


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("accumulate", [False, True])
def test_rows_are_put_in_order_on_any_number_of_threads(launch, native, threads, accumulate):
    native.set_num_threads(threads)
    rng = np.random.default_rng(0)
    values, rows = rng.standard_normal((500, 1001), np.float32), rng.integers(-50, 50, 500)
    table, expected = np.zeros((2, 50, 1001), np.float32)
    for row, value in zip(rows, values, strict=True):
        expected[row] = expected[row] * accumulate + value
    target, index = np.broadcast_to(table.T, (500, 1001, 50)), np.broadcast_to(rows[:, None], values.shape)
    target.flags.writeable = True
    launch("put", target, index, values, wrap=True, accumulate=accumulate)
    assert np.array_equal(table, expected)
