"""Attention and cross-entropy over many tiles: the reference's results, the same on any number of threads."""

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("instruction_set")


def numbers(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


@pytest.fixture
def agree(launch, native):
    def agree(name, shapes, *inputs, **attributes):
        def results(threads, **options):
            native.set_num_threads(threads)
            outputs = tuple(np.full(shape, np.nan, inputs[0].dtype) for shape in shapes)
            return launch(name, outputs, *inputs, **attributes, **options)

        tolerance = max(float(ml_dtypes.finfo(inputs[0].dtype).eps), 32 * np.finfo(np.float32).eps)
        tolerance = 1e-13 if inputs[0].dtype == np.float64 else tolerance
        for *ours, expected in zip(results(1), results(2), results(5), results(1, device="numpy"), strict=True):
            assert len({each.tobytes() for each in ours}) == 1
            got, expected = ours[0].astype(np.float64), expected.astype(np.float64)
            assert abs(got - expected).max() <= tolerance * max(abs(expected).max(), 1)

    return agree


@pytest.fixture
def attention_agrees(agree):
    def attention_agrees(query, key, value, bias=None, keep=None, causal=False):
        scores, out = (*query.shape[:-1], key.shape[-2]), (*query.shape[:-1], value.shape[-1])
        number = np.float64 if query.dtype == np.float64 else np.float32
        switches = {"causal": causal, "biased": bias is not None, "drops": keep is not None}
        bias = np.broadcast_to(np.full((), np.nan, query.dtype) if bias is None else bias, scores)
        keep = np.broadcast_to(False if keep is None else keep, scores)
        inputs = query, key, value, bias, keep, number(0.25), number(1.25)
        agree("attention", [out], *inputs, **switches)
        grad = numbers(*out, dtype=query.dtype, seed=3)
        agree("attention_backward", [each.shape for each in inputs[:3]], grad, *inputs, **switches)

    return attention_agrees


def operands(queries, keys, e=24, f=19, dtype=np.float32):
    """With the rows of three heads interleaved, as a projection leaves them."""
    shapes = (queries, 3, e), (keys, 3, e), (keys, 3, f)
    return [numbers(*shape, dtype=dtype, seed=seed).swapaxes(0, 1) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1001), (5, 200), (7, 97), (129, 300), (300, 129), (192, 192)])
def test_tiles(attention_agrees, queries, keys, causal, dtype):
    attention_agrees(*operands(queries, keys, dtype=dtype), causal=causal)


@pytest.mark.parametrize("queries", [3, 70])
def test_wide_heads_stored_by_columns(attention_agrees, queries):
    attention_agrees(*(each.mT.copy().mT for each in operands(queries, 110, 67, 130)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("hidden", ["-inf", "lowest"])
@pytest.mark.parametrize("queries", [4, 100])
def test_masks_that_hide_whole_tiles_and_whole_rows(attention_agrees, queries, hidden, dtype):
    bias = numbers(queries, 290, dtype=dtype)
    bias[0, :200] = bias[1, 50:] = bias[2] = -np.inf if hidden == "-inf" else np.finfo(dtype).min
    bias[3] += np.linspace(0, 8, 290)
    attention_agrees(*operands(queries, 290, dtype=dtype), bias)
    attention_agrees(*operands(queries, 290, dtype=dtype), bias[0], causal=True)


@pytest.mark.parametrize("queries", [1, 100])
def test_dropout(attention_agrees, queries):
    attention_agrees(*operands(queries, 200), keep=numbers(3, queries, 200) > -1)


@pytest.mark.parametrize("group", [4, 9])
def test_one_query_for_each_head_of_a_group(attention_agrees, group):
    key, value = (np.broadcast_to(each[:, None], (3, group, *each.shape[1:])) for each in operands(1, 150)[1:])
    attention_agrees(numbers(3, group, 1, 24), key, value, numbers(group, 1, 150))


@pytest.mark.parametrize("queries", [2, 70])
def test_a_nan_spoils_only_its_own_row(launch, queries):
    query, key, value = operands(queries, 200)
    bias, keep = np.zeros((3, queries, 200), np.float32), np.broadcast_to(True, (3, queries, 200))
    bias[:, 1, 5] = np.nan
    out, one = np.empty((3, queries, 19), np.float32), np.float32(1)
    launch("attention", out, query, key, value, bias, keep, one, one, causal=False, biased=True, drops=False)
    assert np.isnan(out[:, 1]).all()
    assert np.isfinite(np.delete(out, 1, 1)).all()


def test_memory_is_linear_in_the_sequence(python):
    program = """
        import rushlight as torch
        x = torch.randn(1, 1, 4096, 8, requires_grad=True)
        torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
        print(backend.memory_stats().reserved)  # which counts freed scratch memory
    """
    assert int(python(program)) < 4096 * 4096 * 4 // 16


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize("shape", [(3001, 10), (37, 5003)])
def test_cross_entropy(agree, shape, mean, order, dtype):
    x, target = numbers(*shape, dtype=dtype).copy(order), np.random.default_rng(0).integers(-1, shape[1], shape[0])
    target[0], x[0] = -1, np.nan
    agree("cross_entropy", [(), shape], x, target, ignore=-1, mean=mean)


@pytest.mark.parametrize("outside", [-1, 10, 2**40])
def test_a_target_out_of_bounds(launch, outside):
    x, target = numbers(3001, 10), np.zeros(3001, np.int64)
    target[-1] = outside
    with pytest.raises(IndexError, match=f"index {outside} is out of bounds"):
        launch("cross_entropy", (np.empty((), np.float32), np.empty_like(x)), x, target, ignore=-100, mean=True)
