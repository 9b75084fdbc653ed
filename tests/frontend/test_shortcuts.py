"""A call that is hot runs as a program. It must be impossible to tell, other than by its speed."""

import copy
import gc
import inspect
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch
from rushlight._base import memo
from rushlight._define.shortcuts import shortcut
from rushlight._dispatch import shortcuts
from rushlight._dispatch.interpreters import Interpreter
from rushlight.overrides import TorchFunctionMode
from rushlight.utils.flop_counter import FlopCounterMode

F = torch.nn.functional

pytestmark = pytest.mark.skipif(not shortcuts.BUILT, reason="core/csrc was not built")


def with_patience(calls, program):
    before, shortcuts.patience[0] = shortcuts.patience[0], calls
    memo.forget_all()
    try:
        return program()
    finally:
        shortcuts.patience[0] = before
        memo.forget_all()


@pytest.fixture
def hot():
    """Every call is rehearsed at once."""
    before, shortcuts.patience[0] = shortcuts.patience[0], 0
    yield
    shortcuts.patience[0] = before
    memo.forget_all()


def described(tensor):
    values = np.array(tensor.detach().double().tolist())
    history = tensor.requires_grad, tensor.grad_fn and tensor.grad_fn.name(), tensor._version, tensor._base is None
    bits = np.where(np.isnan(values), np.nan, values).tobytes()
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset(), history, bits


def test_the_function_is_skipped_once_it_is_hot_even_if_its_ops_were_first():
    def scale(x):
        calls.append(step)
        x.mul_(0.5).add_(1)

    calls, fused, x, step = [], shortcut(scale), torch.full((3,), 2.0), 0
    for function in scale, fused:
        for step in range(4 * shortcuts.patience[0] + 9):  # noqa: B007
            function(x)
    assert calls[-1] < step
    assert x.tolist() == [2, 2, 2]


def test_a_large_formula_needs_no_memory_but_for_its_result():
    x = torch.linspace(-3, 3, shortcuts.LARGE, device="simd")
    with Interpreter():
        expected = F.mish(x)
    F.mish(x)
    stats = x.device._backend.memory_stats
    x.device._backend.empty_cache()
    before = stats().reserved
    result = F.mish(x)
    assert stats().reserved - before < 1.1 * x.nbytes
    assert result.equal(expected)


STATEMENTS = """
    a+b a*0.3 2-a a/b a.T a[1] a[:,1:].sum(0) a.ravel()[2:] a@b.T F.softplus(a) F.mish(a) F.gelu(a,approximate='tanh')
    F.hardswish(a) a.nan_to_num(1.5) a.clamp(-0.5,0.5) torch.where(a>0,a,b) F.layer_norm(a,a.shape[-1:]) a.softmax(0)
    F.smooth_l1_loss(a,b) torch.cat([a,b]) a.max(1).values a.clone().add_(b) a.clone().copy_(b) a.detach() a.float()
    a.split(2)[1] a[i] a.index_select(1,i) F.cross_entropy(a[:2],i) a.var(0) torch.lerp(a,b,0.3) a.expand(2,-1,-1)
    F.normalize(a) a.logsumexp(1) torch.addcmul(a,a,a) a.to(a.dtype) a.unbind()[2] a[i,i] F.elu(a)
    F.linear(a,b,b[0])
""".split()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=5),
    st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
    st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from("plain view turned same".split())), max_size=5),
)
def test_programs_give_the_same_bits_views_and_graphs(statements, dtype, rounds):
    def program():
        torch.manual_seed(0)
        seen = []
        for number, (wanted, recorded, layout) in enumerate([(True, True, "plain"), *rounds]):
            leaf, b = (torch.randn(rows, 4, dtype=dtype, requires_grad=wanted) for rows in (9, 4))
            a = {"plain": leaf[:4] * 1, "view": leaf[number : number + 4], "turned": leaf[1:5].T, "same": b}[layout]
            names = {"torch": torch, "F": F, "a": a, "b": b, "i": torch.randint(4, (2,))}
            with torch.set_grad_enabled(recorded):
                results = [eval(each, names) for each in statements]
            seen += map(described, results)
            if outputs := [each for each in results if each.grad_fn is not None]:
                sum(each.double().square().sum() for each in outputs).backward()
                seen += [described(each.grad) for each in (leaf, b) if each.grad is not None]
        return seen

    assert with_patience(0, program) == with_patience(2**31, program)


OPTIMISERS = [
    *((name, {}) for name in "SGD Adadelta Adagrad Adam AdamW Adamax ASGD NAdam RAdam RMSprop Rprop".split()),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("ASGD", {"t0": 2}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_an_optimiser_follows_its_changing_numbers(name, options, dtype):
    def program():
        torch.manual_seed(0)
        param = torch.randn(37, dtype=dtype, requires_grad=True)
        optimiser = getattr(torch.optim, name)([param], **options)
        for step in range(8):
            param.grad = torch.randn_like(param)
            optimiser.param_groups[0]["lr"] = 0.1 / (1 + step)
            optimiser.step()
        return [described(each)[-1] for each in (param, *optimiser.state[param].values())]

    assert with_patience(0, program) == with_patience(2**31, program)


def test_a_bad_index_is_reported_and_changes_nothing(hot):
    x, source = torch.zeros(3), torch.ones(2)
    x.index_add_(0, torch.tensor([0, 1]), source)
    assert x[torch.tensor([0, 2])].tolist() == [1, 0]
    with pytest.raises(IndexError, match="out of bounds"):
        x[torch.tensor([0, 3])]
    with pytest.raises(IndexError):
        x.index_add_(0, torch.tensor([0, 3]), source)
    assert x.tolist() == [1, 1, 0]


def test_values_are_still_checked(hot):
    target = torch.ones(2)
    F.binary_cross_entropy(torch.tensor([0.5, 0.5]), target)
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        F.binary_cross_entropy(torch.tensor([0.5, 1.5]), target)


def test_a_write_still_minds_overlap_and_read_only_memory(hot):
    x = torch.arange(4.0)
    x[:3].add_(torch.ones(3))
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:3].add_(x[1:])
    values = np.zeros(3, np.float32)
    values.flags.writeable = False
    with warnings.catch_warnings(action="ignore"), pytest.raises(RuntimeError, match="read-only"):
        torch.from_numpy(values).add_(torch.ones(3))


@pytest.mark.parametrize("alias", [lambda x: x.data, lambda x: x.view(torch.uint8).view(torch.float32)])
def test_an_alias_has_programs_too(hot, alias):
    calls = []
    double = shortcut(lambda x, y: calls.append(0) or x.add_(y).add_(y))
    x, y = torch.ones(3), torch.ones(3)
    for _ in range(3):
        double(seen := alias(x), y)
    assert (len(calls), x.tolist(), seen._version) == (1, [7] * 3, 2 if x._version == 0 else 6)
    assert double(alias(x), x).tolist() == [28] * 3


def test_a_write_still_invalidates_what_was_saved(hot):
    x = torch.ones(3, requires_grad=True)
    for _ in range(2):
        y = x.exp()
        y.detach().mul_(2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_the_signs_and_types_of_numbers_matter(hot):
    x = torch.ones(1, dtype=torch.int64)
    assert [(x * each).dtype for each in (1, 1.0, True)] == [torch.int64, torch.float32, torch.int64]
    assert [(x / each).item() for each in (0.0, -0.0)] == [np.inf, -np.inf]


def test_defaults_are_followed(hot):
    assert torch.zeros(2).dtype is torch.float32
    with torch.device("meta"):
        assert torch.zeros(2).is_meta
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.zeros(2).dtype is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "statement",
    """torch.randn(40) torch.randn(3) torch.rand(5) torch.randint(9,(4,)) torch.randperm(6) x.normal_() x.uniform_()
    torch.randn(17,dtype=torch.bfloat16) F.dropout(x) x.abs().div(9).bernoulli() x.exponential_() x.abs().multinomial(2)
    torch.rand_like(x)*0 torch.poisson(x) F.gumbel_softmax(x)
    torch.rand(0) torch.vmap(F.dropout,randomness='different')(x)
    """.split(),
)
def test_a_seed_gives_the_same_draws(statement):
    def program():
        torch.manual_seed(0)
        names = {"torch": torch, "F": F, "x": torch.ones(2, 20)}
        F.dropout(names["x"][0])
        return [described(eval(statement, names)) for _ in range(3)], torch.get_rng_state().tolist()

    assert with_patience(0, program) == with_patience(2**31, program)


def test_vmap_sees_a_draw_that_has_a_program(hot):
    torch.rand(2)
    rows = torch.vmap(lambda x: x * torch.rand(2), randomness="different")(torch.ones(2, 2))
    assert not rows[0].equal(rows[1])


def test_warnings_are_not_repeated_or_lost(hot):
    for _ in range(3):
        with pytest.warns(UserWarning, match="uint8 condition") as caught:
            torch.where(torch.ones(2, dtype=torch.uint8), 1.0, 0.0)
        assert len(caught) == 1


def test_modes_and_interpreters_still_see_every_call(hot):
    x, seen = torch.ones(2, 2), []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x @ x
    with Watching():
        x @ x
    with FlopCounterMode(display=False) as counter:
        x @ x
    with torch.autocast("cpu"):
        assert (x @ x).dtype is torch.bfloat16
    assert (seen, counter.get_total_flops(), (x @ x).dtype) == ([torch.Tensor.matmul], 16, torch.float32)


def test_a_program_keeps_no_tensor_alive(hot):
    x = torch.ones(3, requires_grad=True)
    references = [weakref.ref(each) for each in (x, x._storage, F.softplus(x))]
    del x
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_threads_share_programs(hot):
    def work(value):
        for _ in range(200):
            memo.forget_all()
            results.append(F.softsign(torch.full((2,), value)).tolist() == [value / (1 + value)] * 2)

    results, threads = [], [threading.Thread(target=work, args=(each,)) for each in (1.0, 3.0, 7.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [True] * 600


def test_an_op_still_passes_for_a_function():
    assert (torch.tanh.__name__, [*inspect.signature(torch.outer).parameters][:2]) == ("tanh", ["input", "vec2"])
    assert pickle.loads(pickle.dumps(F.relu)) is copy.deepcopy(F.relu) is F.relu
    assert inspect.isroutine(torch.tanh)
    assert inspect.ismethod(torch.ones(1).tanh)
