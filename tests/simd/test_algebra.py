"""Small products, factorisations and Fourier transforms, at the sizes where their drivers change course."""

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("instruction_set")

floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])
squares = pytest.mark.parametrize(
    "shape", [(37, 1, 1), (37, 5, 5), (19, 20, 20), (1, 7, 7), (3, 45, 45), (1, 211, 211)]
)


def numbers(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def blank(like, *shape):
    return np.full(shape or like.shape, np.nan, like.dtype)


def indices(*shape):
    return np.full(shape, -1, np.int64)


def assert_product(a, b, expected):
    """The backward error that LAPACK's own tests allow, with a smaller constant."""
    eps, a, b = np.finfo(a.dtype).eps, a.astype(np.float64), b.astype(np.float64)
    scale = (abs(a) @ abs(b)).max((-2, -1), keepdims=True)
    assert (abs(a @ b - expected) <= (4 + a.shape[-1] ** 0.5) * eps * scale).all()


@pytest.fixture
def run(launch, native):
    """Launches a kernel on several numbers of threads, which must agree."""

    def run(name, outputs, *inputs, **options):
        results = []
        for threads in (1, 3):
            native.set_num_threads(threads)
            results.append(launch(name, tuple(each.copy("K") for each in outputs), *inputs, **options))
        assert [each.tobytes() for each in results[0]] == [each.tobytes() for each in results[1]]
        return results[0]

    return run


def whole_numbers(batch, rows, cols, order, dtype):
    """So small that their products are exact."""
    values = numbers(batch, *((rows, cols) if order == "C" else (cols, rows))).round().astype(dtype)
    return values if order == "C" else values.mT


@pytest.mark.parametrize("dtype", [np.float32, np.float64, ml_dtypes.bfloat16, np.int64])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 128, 1), (1, 3, 1), (9, 1, 7), (3, 3, 3), (8, 5, 1), (19, 33, 2), (13, 6, 21)]
)
def test_batches_of_small_products(run, dtype, m, k, n):
    for orders in ("CCC", "CFC", "FCC", "FFF"):
        a, b, out = (
            whole_numbers(301, *shape, order, dtype)
            for shape, order in zip([(m, k), (k, n), (m, n)], orders, strict=True)
        )
        assert (run("matmul", [out], a, b)[0] == a.astype(float) @ b.astype(float)).all()
        a, addend = np.broadcast_to(a[0], a.shape), np.broadcast_to(out[:, :1], out.shape)
        assert (run("addmm", [out], a, b, addend)[0] == a.astype(float) @ b.astype(float) + addend.astype(float)).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 2101, 67), (5, 130, 301), (11, 200, 35), (7, 4301, 9), (301, 70, 1)])
def test_half_weights_are_read_where_they_lie(run, dtype, m, k, n):
    for order in "CF":
        a, b = whole_numbers(1, m, k, order, dtype), whole_numbers(1, k, n, order, dtype)
        for left in (a, a.copy("C")):
            assert (
                run("matmul", [blank(a, 1, m, n)], left, b)[0] == (a.astype(float) @ b.astype(float)).astype(dtype)
            ).all()


@pytest.mark.parametrize("m", [8, 40])
@pytest.mark.parametrize("column", [0, 17, 34])
def test_a_denormal_product_of_bfloat16_is_kept_wherever_it_lies(run, m, column):
    a, b = np.full((2, m, 200), 2.0**-50, ml_dtypes.bfloat16), np.zeros((2, 35, 200), ml_dtypes.bfloat16).mT
    b[1, 199, column] = 2.0**-80
    assert (run("matmul", [blank(a, 2, m, 35)], a, b)[0][1, :, column] == 2.0**-130).all()


@floats
def test_complex_sums(run, dtype):
    x = whole_numbers(3, 70, 901, "C", dtype) * (1 + 2j)
    for given in (x, x.mT, x.T, x[..., ::2], x[..., :37], x.reshape(1, -1)):
        assert (run("sum", [blank(given, *given.shape[:-1])], given)[0] == given.sum(-1)).all()


@floats
@squares
@pytest.mark.parametrize("k", [1, 3, 70])
def test_solve(run, dtype, shape, k):
    a, b = numbers(*shape, dtype=dtype), numbers(*shape[:2], k, dtype=dtype)
    x, info = run("solve", [blank(b), indices(len(a))], a, b)
    assert_product(a, x, b)
    assert not info.any()


@floats
@squares
@pytest.mark.parametrize("upper", [False, True])
def test_substitution_reads_only_its_triangle(run, dtype, shape, upper):
    n = shape[-1]
    a, keep = numbers(*shape, dtype=dtype) / n + 2 * np.eye(n, dtype=dtype), np.triu if upper else np.tril
    for unit, k, order in (False, 1, "C"), (True, 21, "C"), (False, 3, "F"), (False, 70, "F"):
        b, read = numbers(*shape[:2], k, dtype=dtype), keep(np.ones((n, n))) - unit * np.eye(n) > 0
        given = np.where(read, a, np.nan)
        (x,) = run(
            "solve_triangular", [blank(b)], given if order == "C" else given.mT.copy().mT, b, upper=upper, unit=unit
        )
        assert_product(np.where(read, a, np.eye(n, dtype=dtype)), x, b)


@floats
@squares
def test_cholesky(run, dtype, shape):
    n, root = shape[-1], numbers(*shape, dtype=dtype)
    a = root @ root.mT + np.eye(n, dtype=dtype)
    factor, info = run("cholesky", [blank(a), indices(len(a))], np.where(np.tri(n), a, np.nan))
    assert_product(factor, factor.mT, a)
    assert not info.any()
    assert not np.triu(factor, 1).any()
    for wrong in (-1, np.nan):
        a[0, n // 2, n // 2] = wrong
        assert run("cholesky", [blank(a), indices(len(a))], a)[1].tolist() == [n // 2 + 1] + [0] * (len(a) - 1)


@floats
@pytest.mark.parametrize("shape", [(37, 6, 4), (37, 4, 6), (1, 9, 9), (2, 150, 41), (2, 41, 150), (1, 211, 211)])
def test_lu(run, dtype, shape):
    a, (batch, m, _), k = numbers(*shape, dtype=dtype), shape, min(shape[1:])
    lu, swaps, info = run("lu", [blank(a), indices(batch, k), indices(batch)], a, k=k)
    for i, others in enumerate(swaps.T):
        a[range(batch), i], a[range(batch), others] = a[range(batch), others], a[range(batch), i]
    assert_product(np.tril(lu[..., :k], -1) + np.eye(m, k, dtype=dtype), np.triu(lu[:, :k]), a)
    assert abs(np.tril(lu, -1)).max() <= 1
    assert not info.any()


@floats
@squares
def test_a_singular_or_unknown_matrix_spoils_only_itself(run, dtype, shape):
    n, b = shape[-1], numbers(*shape[:2], 2, dtype=dtype)
    for where, value, first, logarithm in (
        ((..., n // 2), 0, n // 2 + 1, -np.inf),
        ((n // 3, n // 2), np.nan, 0, np.nan),
    ):
        a = numbers(*shape, dtype=dtype)
        a[0][where] = value
        x, info = run("solve", [blank(b), indices(len(a))], a, b)
        signs, logarithms = run("slogdet", [blank(a, len(a))] * 2, a)
        assert info.tolist() == [first] + [0] * (len(a) - 1)
        assert np.isnan(x[0]).all()
        assert np.isfinite(x[1:]).all()
        np.testing.assert_equal((signs[0], logarithms[0]), (0, logarithm))
        expected = np.linalg.slogdet(a[1:].astype(float))
        np.testing.assert_allclose((signs[1:], logarithms[1:]), expected, atol=np.finfo(dtype).eps * 1e4)


@floats
@pytest.mark.parametrize("batch", [1, 20])
def test_textbook_determinants_are_exact(run, dtype, batch):
    for rows, expected in (
        ([[1, 3], [2, 4]], -2),
        ([[3, 3], [1, 1]], 0),
        ([[49, 49]] * 2, 0),
        (np.arange(9).reshape(3, 3), 0),
    ):
        a = np.tile(np.array(rows, dtype), (batch, 1, 1))
        assert (run("det", [blank(a, batch)], a)[0] == expected).all()


@floats
def test_a_determinant_survives_partial_products_out_of_range(run, dtype):
    large = 2.0 ** (np.finfo(dtype).maxexp - 2)
    a = np.diag(np.array([large] * 12 + [1 / large] * 12 + [-3], dtype))[None]
    assert run("det", [blank(a, 1)], a)[0] == -3
    np.testing.assert_allclose(run("slogdet", [blank(a, 1)] * 2, a[:, :12, :12])[1], 12 * np.log(large), rtol=1e-6)


@floats
@pytest.mark.parametrize("shape", [(9, 5, 3), (9, 3, 5), (2, 300, 21), (1, 150, 141), (1, 70, 200), (1, 270, 66)])
def test_qr(run, dtype, shape):
    a, (batch, m, n), k = numbers(*shape, dtype=dtype), shape, min(shape[1:])
    a[0, :, 1] = 0
    for p in {k, m}:
        q, r = run("qr", [blank(a, batch, m, p), blank(a, batch, p, n)], a, p=p)
        assert_product(q, r, a)
        assert_product(q.mT, q, np.eye(p))
        assert not np.tril(r, -1).any()
    expected, expected_tau = np.linalg.qr(a.astype(float), "raw")
    for scale in (1, 2.0 ** (np.finfo(dtype).maxexp - 20), 2.0 ** (np.finfo(dtype).minexp + 30)):
        packed, tau = run("geqrf", [blank(a), blank(a, batch, k)], a * scale, k=k)
        tolerance = np.finfo(dtype).eps * 2000
        np.testing.assert_allclose(np.triu(packed) / scale + np.tril(packed, -1), expected.mT, atol=tolerance)
        np.testing.assert_allclose(tau, expected_tau, atol=tolerance)


@floats
@pytest.mark.parametrize(
    ("batch", "n"),
    [(37, n) for n in (1, 2, 6, 8, 15, 32, 56, 64, 67, 98, 122, 400, 2048, 2187)]
    + [(1, n) for n in (128, 183, 2018, 44100, 10007)],
)
def test_fourier_transforms(run, dtype, batch, n):
    real, k = numbers(batch, n, dtype=dtype), n // 2 + 1
    x = real + 1j * real[:, ::-1]
    exact = x.astype(np.complex128)
    for name, given, expected, options in (
        ("fft", x, np.fft.fft(exact), {"inverse": False}),
        ("fft", x, np.fft.ifft(exact) * n, {"inverse": True}),
        ("rfft", real, np.fft.rfft(exact.real), {"k": k}),
        ("irfft", x[:, :k], np.fft.irfft(exact[:, :k], n) * n, {"n": n}),
    ):
        for laid_out in (given, np.asfortranarray(given), given.repeat(2, 1)[:, ::2]):
            out = np.empty_like(laid_out, dtype if name == "irfft" else x.dtype, shape=expected.shape)
            (got,) = run(name, [out], laid_out, **options)
            assert abs(got - expected).max() <= 6 * np.finfo(dtype).eps * abs(expected).max()


def awkward_matrices(m, n, dtype):
    """Random, and then of each kind that has stalled an iteration or overflowed in one."""
    a, k, limits = numbers(m, n), min(m, n), np.finfo(dtype)
    grades = np.logspace(0, -30, n)
    return np.array(
        [
            *(a, 0 * a, 0 * a + 1, np.eye(m, n), np.eye(m, n, 1), np.eye(m, n)[::-1], a[:, :1] * a[:1]),
            *(a * grades, a * grades[::-1], a * (abs(a) > 1.8)),
            np.eye(m, n, 1) + np.eye(m, n) * abs(np.arange(n) - k // 2),
            *(a / (16 * (m + n)) * float(limits.max), a * float(limits.tiny) * 1e4),
        ],
        dtype,
    )


def assert_spectrum(left, values, right, a, expected):
    eps, k = np.finfo(a.dtype).eps, values.shape[-1]
    bound, peaks = (8 + 2 * max(a.shape[1:])) * eps, abs(expected).max(-1, keepdims=True)
    left, values, right = (each.astype(float) for each in (left, values, right))
    assert (abs(values - expected) <= bound * peaks).all()
    assert (abs(left[..., :k] * values[:, None] @ right[:, :k] - a).max(-1) <= bound * peaks).all()
    for vectors in (left.mT, right):
        assert abs(vectors @ vectors.mT - np.eye(vectors.shape[-2])).max() <= bound


@floats
@pytest.mark.parametrize("n", [1, 2, 3, 17, 75])
@pytest.mark.parametrize("upper", [False, True])
def test_eigh(run, dtype, n, upper):
    a = awkward_matrices(n, n, dtype)
    a = a + a.mT
    given = np.where(np.tri(n).T if upper else np.tri(n), a, np.nan)
    values, vectors = run("eigh", [blank(a, len(a), n), blank(a)], given, upper=upper)
    assert_spectrum(vectors, values, vectors.mT, a, np.linalg.eigvalsh(a.astype(float)))
    assert (run("eigvalsh", [blank(values)], given, upper=upper)[0] == values).all()


@floats
@pytest.mark.parametrize(
    ("m", "n"), [(1, 1), (1, 4), (2, 2), (3, 3), (5, 4), (4, 5), (9, 2), (60, 53), (130, 20), (50, 101)]
)
def test_svd(run, dtype, m, n):
    a, k = awkward_matrices(m, n, dtype), min(m, n)
    for p, q in {(k, k), (m, n)}:
        u, s, vh = run("svd", [blank(a, len(a), *shape) for shape in ((m, p), (k,), (q, n))], a, k=k, p=p, q=q)
        assert_spectrum(u, s, vh, a, np.linalg.svdvals(a.astype(float)))
    assert (run("svdvals", [blank(s)], a, k=k)[0] == s).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_has_no_spectrum(run, value):
    a = numbers(2, 20, 20)
    a[0, 19, 3] = value
    values = blank(a, 2, 20)
    for result in run("eigh", [values, a], a, upper=False) + run("svd", [a, values, a], a, k=20, p=20, q=20):
        assert np.isnan(result[0]).all()
        assert np.isfinite(result[1]).all()


@floats
def test_threads_share_the_vectors_of_one_matrix(run, dtype):
    a = numbers(1, 210, 200, dtype=dtype)
    u, s, vh = run("svd", [blank(a, 1, 210, 210), blank(a, 1, 200), blank(a, 1, 200, 200)], a, k=200, p=210, q=200)
    assert_spectrum(u, s, vh, a, np.linalg.svdvals(a.astype(float)))
    a = a[:, :200] + a[:, :200].mT
    values, vectors = run("eigh", [s, vh], a, upper=False)
    assert_spectrum(vectors, values, vectors.mT, a, np.linalg.eigvalsh(a.astype(float)))
