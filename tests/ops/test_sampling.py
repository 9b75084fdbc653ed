import copy
import pickle
import threading

import numpy as np
import pytest

import rushlight as torch
from rushlight._dispatch.running import run
from rushlight._ops.sampling import counts
from rushlight._runtime.streams import Philox

FLOATS = ["float16", "bfloat16", "float32", "float64"]
LAYOUTS = {
    "few": lambda lib, **options: lib.zeros(5, **options),
    "blocks": lambda lib, **options: lib.zeros(4, 8, **options),
    "odd": lambda lib, **options: lib.zeros(37, **options),
    "long": lambda lib, **options: lib.zeros(12001, **options),
    "transposed": lambda lib, **options: lib.zeros(3, 5, 7, **options).permute(2, 0, 1),
    "gaps": lambda lib, **options: lib.zeros(21, 3, **options)[:, 1],
    "scalar": lambda lib, **options: lib.zeros((), **options),
    "empty": lambda lib, **options: lib.zeros(0, 3, **options),
}
SAMPLERS = {
    "rand_like": lambda lib, x: lib.rand_like(x),
    "randn_like": lambda lib, x: lib.randn_like(x),
    "randint_like": lambda lib, x: lib.randint_like(x, -5, 90),
    "uniform_": lambda lib, x: x.uniform_(-0.3, 0.77),
    "normal_": lambda lib, x: x.normal_(1, 0.5),
    "normal": lambda lib, x: lib.normal(x + 3, x + 0.25),
    "log_normal_": lambda lib, x: x.log_normal_(0.5, 0.25),
    "random_": lambda lib, x: x.random_(),
    "random_from": lambda lib, x: x.random_(3, None),
    "bernoulli_": lambda lib, x: x.bernoulli_(0.3),
    "bernoulli_of_tensor": lambda lib, x: x.bernoulli_(x + 0.3),
    "bernoulli": lambda lib, x: (x + 0.3).bernoulli(),
    "exponential_": lambda lib, x: x.exponential_(2),
    "geometric_": lambda lib, x: x.geometric_(0.2),
    "cauchy_": lambda lib, x: x.cauchy_(1, 0.001),
}


def assert_same_stream(oracle, draw, tolerance=1e-5):
    """The same samples, twice over, and then the same state."""
    torch.manual_seed(5), oracle.manual_seed(5)
    for _ in range(2):
        ours, theirs = draw(torch), draw(oracle)
        assert (str(ours.dtype), ours.shape) == (str(theirs.dtype), theirs.shape)
        assert not ours.numel() or ours.stride() == theirs.stride()
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=tolerance, atol=tolerance)
    assert torch.rand(3).tolist() == oracle.rand(3).tolist()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_stream_of_each_dtype_and_layout(oracle, sampler, dtype):
    tolerance = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-11}[dtype]
    for layout in LAYOUTS.values():
        assert_same_stream(
            oracle, lambda lib, layout=layout: SAMPLERS[sampler](lib, layout(lib, dtype=getattr(lib, dtype))), tolerance
        )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sampler", ["rand_like", "randn_like", "uniform_", "normal_"])
def test_complex_stream(oracle, sampler, layout):
    assert_same_stream(oracle, lambda lib: SAMPLERS[sampler](lib, LAYOUTS[layout](lib, dtype=lib.complex64)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda lib: lib.empty(2000).uniform_(-0.3, 0.77),
        lambda lib: lib.rand(4000, dtype=lib.bfloat16),
        lambda lib: lib.randint(2**28 - 1, (9,)),
        lambda lib: lib.randint(2**28, (9,)),
        lambda lib: lib.randint(-(2**63), 2**63 - 1, (9,)),
        lambda lib: lib.randint(low=1, high=3, size=(9,), dtype=lib.uint8),
        lambda lib: lib.randint(2, (9,), dtype=lib.bool),
        lambda lib: lib.empty(9, dtype=lib.int64).random_(-(2**63), None),
        lambda lib: lib.empty(9, dtype=lib.int64).random_(),
        lambda lib: lib.empty(9, dtype=lib.int32).random_(),
        lambda lib: lib.empty(9, dtype=lib.int32).random_(1, None),
        lambda lib: lib.empty(9, dtype=lib.int8).random_(**{"from": -3, "to": 4}),
        lambda lib: lib.randperm(1),
        lambda lib: lib.randperm(20000),
        lambda lib: lib.randperm(100, dtype=lib.half),
        lambda lib: lib.multinomial(lib.rand(50, 30), 1),
        lambda lib: lib.multinomial(lib.rand(50, 30), 7),
        lambda lib: lib.multinomial(lib.rand(30, 50).t(), 7),
        lambda lib: lib.multinomial(lib.rand(5, 30).round(), 100, True),
        lambda lib: lib.rand(30).double().multinomial(100, replacement=True),
        lambda lib: lib.poisson(lib.rand(60, 50) * 30),
        lambda lib: lib.poisson(lib.tensor([0, 1e6, 10, 1e-3])),
        lambda lib: lib.binomial(lib.randint(100, (3000,)).double(), lib.rand(3000).double()),
        lambda lib: lib.binomial(lib.tensor([10.0, 0, 5, 5, 1000]), lib.tensor([0.5, 0.5, -1, 2, 0.75])),
    ],
)
def test_exact_stream(oracle, draw):
    torch.manual_seed(9), oracle.manual_seed(9)
    assert draw(torch).tolist() == draw(oracle).tolist()
    assert torch.get_rng_state().tolist() == oracle.get_rng_state().tolist()


@pytest.mark.parametrize("count", [0, 1, 623, 624, 625, 1248, 9983, 9984, 9985, 30000])
def test_states_pass_to_and_from_pytorch(oracle, count):
    torch.manual_seed(-7), oracle.manual_seed(-7)
    torch.rand(count), oracle.rand(count)
    assert torch.get_rng_state().tolist() == oracle.get_rng_state().tolist()
    torch.randn(3)  # leaves a spare
    oracle.set_rng_state(oracle.from_numpy(torch.get_rng_state().numpy()))
    resumed = torch.Generator().set_state(torch.from_numpy(oracle.get_rng_state().numpy()))
    assert resumed.initial_seed() == 2**64 - 7
    for size in 4, 700:
        np.testing.assert_allclose(torch.randn(size, generator=resumed), oracle.randn(size).numpy(), atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", "numpy", "example"])
def test_known_samples(device):
    torch.manual_seed(0)
    assert torch.rand(3, device=device).tolist() == pytest.approx([0.4963, 0.7682, 0.0885], abs=1e-4)
    torch.manual_seed(0)
    samples = torch.randn(3, device=device, requires_grad=True)
    assert samples.tolist() == pytest.approx([1.5410, -0.2934, -2.1788], abs=1e-4)
    assert (samples.device.type, samples.is_leaf, samples._base) == (device, True, None)


def test_draws_of_any_size_continue_one_stream():
    whole = torch.rand(60000, generator=torch.Generator().manual_seed(1))
    generator = torch.Generator().manual_seed(1)
    sizes = [1, 623, 0, 9360, 5, 7000, 7000, 20000, 3, 16008]
    assert torch.equal(torch.cat([torch.rand(size, generator=generator) for size in sizes]), whole)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g)), torch.Generator.clone_state]
)
def test_a_copy_continues_independently(duplicate):
    generator = torch.Generator().manual_seed(3)
    torch.randn(5, generator=generator)
    twin = duplicate(generator)
    assert torch.equal(torch.randn(5, generator=twin), torch.randn(5, generator=generator))


def test_threads_share_out_the_stream():
    generator, drawn = torch.Generator().manual_seed(2), []

    def draw():
        for _ in range(200):
            drawn.extend(torch.randint(2**27, (50,), generator=generator).tolist())

    threads = [threading.Thread(target=draw) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert sorted(drawn) == sorted(torch.randint(2**27, (40000,), generator=generator.manual_seed(2)).tolist())


def test_fork_rng_restores_the_stream_after_an_error():
    before = torch.get_rng_state()
    with pytest.raises(KeyError), torch.random.fork_rng():
        torch.manual_seed(1), torch.randn(3), {}[0]
    assert torch.equal(torch.get_rng_state(), before)


def test_seeding_cuda_leaves_the_host_alone():
    before = torch.get_rng_state()
    torch.cuda.manual_seed(1), torch.cuda.manual_seed_all(1), torch.cuda.seed_all()
    torch.cuda.set_rng_state_all(torch.cuda.get_rng_state_all())
    assert torch.equal(torch.get_rng_state(), before)


def test_philox_matches_its_published_vector():
    words = run(torch.Tensor, "philox", 0, 0, dtype=torch.int64, device=torch.device("numpy"), n=4)
    assert [word % 2**32 for word in words.tolist()] == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_samplers_on_a_counted_stream():
    generator = torch.Generator()
    generator._stream = Philox(torch.device("cpu"), 2**63 + 1)
    state, normals = generator.get_state(), torch.randn(20001, generator=generator)
    assert (normals.mean().item(), normals.std().item()) == pytest.approx((0, 1), abs=0.03)
    assert sorted(torch.randperm(50, generator=generator).tolist()) == list(range(50))
    assert torch.empty(9999).bernoulli_(0.2, generator=generator).mean().item() == pytest.approx(0.2, abs=0.02)
    assert generator.get_offset() % 4 == 0
    assert torch.equal(torch.randn(20001, generator=generator.set_state(state)), normals)


def test_samples_have_no_gradient():
    weight = torch.ones(3, requires_grad=True)
    (torch.normal(weight, weight) + (weight / 2).bernoulli() + (weight * 2).uniform_()).sum().backward()
    assert weight.grad.tolist() == [0, 0, 0]


def test_parameters_that_are_not_finite_end():
    special = torch.tensor([float("inf"), float("nan")])
    assert torch.poisson(special[:1]).isinf().all()
    assert not torch.binomial(special, torch.tensor(0.5)).isfinite().any()
    assert torch.binomial(torch.tensor(5.0), special[1]).isnan()


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda x: x.uniform_(1, 0), RuntimeError, "from=1.0 > to=0.0"),
        (lambda x: x.uniform_(-3e38, 3e38), RuntimeError, "out of bounds"),
        (lambda x: x.uniform_(low=0), TypeError, "unexpected keyword"),
        (lambda x: x.normal_(0, float("nan")), RuntimeError, "std >= 0"),
        (lambda x: x.bernoulli_(1.5), RuntimeError, r"\[0, 1\]"),
        (lambda x: x.bernoulli_(x + 1), RuntimeError, "p_in <= 1"),
        (lambda x: x.random_(3, 3), RuntimeError, "'from' to be less than 'to'"),
        (lambda x: x.exponential_(0), RuntimeError, "lambda > 0"),
        (lambda x: x.normal_(generator=3), TypeError, "must be torch.Generator"),
        (lambda x: x[:1].expand(3).normal_(), RuntimeError, "single memory location"),
        (lambda x: torch.rand(2, dtype=torch.long), NotImplementedError, "not implemented"),
        (lambda x: torch.randn(-1, -1), RuntimeError, "negative dimension"),
        (lambda x: torch.randn(2**62), RuntimeError, "overflow"),
        (lambda x: torch.randint(300, (1,), dtype=torch.uint8), RuntimeError, "out of bounds"),
        (lambda x: torch.randint(0, 3, 2), TypeError, "tuple of ints"),
        (lambda x: torch.randperm(3000, dtype=torch.half), RuntimeError, "greater than 2049"),
        (lambda x: x.multinomial(4), RuntimeError, "without replacement"),
        (lambda x: (x * 0).multinomial(1), RuntimeError, "sum of probabilities"),
        (lambda x: (x * float("nan")).multinomial(1), RuntimeError, "`inf`, `nan` or element < 0"),
        (lambda x: torch.poisson(-x), RuntimeError, "non-negative"),
        (lambda x: torch.set_rng_state(x), TypeError, "ByteTensor"),
        (lambda x: torch.set_rng_state(x.byte()), RuntimeError, "wrong size"),
        (lambda x: torch.set_rng_state(torch.get_rng_state() * 0), RuntimeError, "Invalid mt19937 state"),
        (lambda x: torch.manual_seed(2**64), ValueError, "Overflow"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, error, phrase):
    x = torch.ones(3)
    with pytest.raises(error, match=phrase):
        call(x)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("count", [1, 40001])
def test_samplers_that_reject_stay_in_step_with_pytorch(agrees, count):
    def program(torch):
        u = torch.rand(count, dtype=torch.float64)
        drawn = torch.poisson(30 * u), torch.binomial((100 * u).round(), u.flip(0))
        return drawn, torch.randn(1), torch.distributions.Gamma(3 * u + 0.1, 1.0).sample(), torch.randn(3)

    agrees(program)


def test_samplers_draw_again_when_their_fractions_run_out(agrees, monkeypatch):
    monkeypatch.setattr(counts, "_APPETITES", dict.fromkeys(counts._APPETITES, 0))
    test_samplers_that_reject_stay_in_step_with_pytorch(agrees, 101)


def test_rates_that_grow_hungrier_stay_in_step_with_pytorch(agrees):
    agrees(lambda torch: (torch.poisson(torch.tensor([0.1, 9.0]).repeat_interleave(3000)), torch.rand(2)))
