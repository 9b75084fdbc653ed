"""Samplers, optimiser steps and layers, as the frontend launches them, at sizes that take many tiles."""

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("instruction_set")


def words(*shape):
    return np.random.default_rng(shape).integers(-(2**31), 2**31, shape, np.int32)


def test_mt19937_continues_numpys_stream(launch):
    generator = np.random.MT19937(7)
    state = generator.state["state"]["key"].view(np.int32)
    generator.state = {"bit_generator": "MT19937", "state": {"key": state.view(np.uint32), "pos": 0}}
    made, last = launch("mt19937", (np.empty(624 * 9, np.int32), np.empty(624, np.int32)), state, n=624 * 9)
    assert np.array_equal(made.view(np.uint32), generator.random_raw(624 * 9))
    assert np.array_equal(last.view(np.uint32), generator.state["state"]["key"])


@pytest.mark.parametrize(
    ("name", "outputs", "inputs"),
    [
        ("mt19937", [(624,), (600,)], [(600,)]),
        ("mt19937", [(700,), (624,)], [(624,)]),
        ("shuffle", [(5,)], [(9,)]),
    ],
)
def test_impossible_sizes_are_declined(launch, name, outputs, inputs):
    with pytest.raises(NotImplementedError):
        launch(name, tuple(words(*shape) for shape in outputs), *(words(*shape) for shape in inputs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("w", [1, 2])
def test_samples_from_words_at_an_odd_offset(launch, dtype, w):
    drawn = words(30001 * w + 1)[1:].reshape(-1, w)
    for name, kind, parameters in (("uniform", dtype, (-2, 3.5)), ("bernoulli", bool, (0.3,))):
        got, expected = (
            launch(name, np.empty(30001, kind), drawn, *map(dtype, parameters), device=device)
            for device in ("simd", "numpy")
        )
        assert np.array_equal(got, expected)


@pytest.mark.parametrize(("dtype", "h", "w"), [(np.float32, 8, 1), (np.float64, 8, 2), (np.float64, 1, 2)])
def test_box_muller(launch, native, dtype, h, w):
    native.set_num_threads(3)
    drawn = words(3001, 2, h, w)
    got, expected = (
        launch("box_muller", np.empty((3001, 2 * h), dtype), drawn[:, 0], drawn[:, 1], dtype(2), n=2 * h, device=device)
        for device in ("simd", "numpy")
    )
    np.testing.assert_allclose(got, expected, rtol=0, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_layer_norm_and_its_gradients(launch, native, centred, order):
    rng = np.random.default_rng(0)
    grad, x = (np.array(rng.standard_normal((1001, 77)) + 3, np.float32, order=order) for _ in range(2))
    weight, eps = rng.random(77, np.float32), np.float32(1e-2)
    weights = np.broadcast_to(weight, x.shape)

    def results(threads, **options):
        native.set_num_threads(threads)
        out = launch("layer_norm", np.empty_like(x), x, weights, weights, eps, centred=centred, **options)
        grads = tuple(map(np.empty_like, (x, weight, weight)))
        return out, *launch("layer_norm_backward", grads, grad, x, weight, eps, centred=centred, **options)

    for alone, shared, expected in zip(results(1), results(3), results(1, device="numpy"), strict=True):
        assert np.array_equal(alone, shared)
        np.testing.assert_allclose(alone, expected, rtol=0, atol=1e-5 * abs(expected).max())
