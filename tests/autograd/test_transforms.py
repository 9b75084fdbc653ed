"""`vmap` and forward mode: on random programs, on every kind of layer, and composed with each other."""

import importlib
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch
from rushlight import func, nn
from rushlight._dispatch.interpreters import Interpreter
from rushlight.autograd import forward_ad
from rushlight.nn import functional as F
from rushlight.utils.checkpoint import checkpoint


def written(write):
    def step(a, b):
        result = a + b * 0
        write(result, b)
        return result

    return step


INDEX = torch.tensor([2, 0, 2])
STEPS = {
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b[0],
    "tanh": lambda a, b: a.tanh(),
    "matmul": lambda a, b: a @ b.T / 3,
    "linear": lambda a, b: F.linear(a, b, a[1]) / 3,
    "transpose": lambda a, b: a.T,
    "reshape": lambda a, b: a.T.reshape(9).flip(0).view(3, 3),
    "expand": lambda a, b: a[:, 1:2].expand(3, 3),
    "sum": lambda a, b: a - b.mean(0),
    "cat": lambda a, b: torch.cat([a[:1], b[1:]]),
    "softmax": lambda a, b: a.softmax(0),
    "layer_norm": lambda a, b: F.layer_norm(a, (3,), b[0], eps=0.1),
    "index": lambda a, b: a[INDEX],
    "gather": lambda a, b: a.gather(1, b.argsort(1)),
    "scatter": lambda a, b: a.index_add(0, INDEX, b),
    "where": lambda a, b: torch.where(a > 0.1, a, b),
    "cumsum": lambda a, b: a.cumsum(1),
    "solve": lambda a, b: torch.linalg.solve(a.tanh() + 4 * torch.eye(3), b),
    "complex": lambda a, b: (torch.complex(a, b).conj() * (1 + 2j)).conj().imag,
    "convolve": lambda a, b: F.conv2d(a[None], b[None, None], padding=1)[0] / 3,
    "mul_": written(lambda result, b: result.mul_(b)),
    "row": written(lambda result, b: result[1].add_(b[:, 0].sin())),
    "diagonal": written(lambda result, b: result.diagonal().zero_()),
    "setitem": written(lambda result, b: result.__setitem__(INDEX[:2], b[:2])),
    "t_": written(lambda result, b: result.t_().sigmoid_()),
}
programs = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=6
)
quickly = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def function_of(program):
    def run(*values):
        for name, first, second in program:
            values = (STEPS[name](values[first % len(values)], values[second % len(values)]), *values)
        return values[0] + values[1]

    return run


def drawn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-7, atol=1e-9)


def looped(function, dims, *arguments):
    columns = [[each] * 4 if dim is None else each.unbind(dim) for each, dim in zip(arguments, dims, strict=True)]
    return torch.stack(list(map(function, *columns)))


@quickly
@given(programs, st.sampled_from([0, 1, 2]), st.sampled_from([None, 0, 2]))
def test_vmap_equals_the_loop_and_so_do_its_gradients(program, first, second):
    torch.manual_seed(0)
    function, dims = function_of(program), (first, second)
    arguments = [(drawn(3, 3) if dim is None else drawn(4, 3, 3).movedim(0, dim)).requires_grad_() for dim in dims]
    weights, results = drawn(4, 3, 3), [torch.vmap(function, dims)(*arguments), looped(function, dims, *arguments)]
    close(*results)
    close(*[torch.autograd.grad(each, arguments, weights, materialize_grads=True) for each in results])
    gradient = func.grad(lambda a, b: function(a, b).square().sum(), 1)
    close(torch.vmap(gradient, dims)(*arguments), looped(gradient, dims, *arguments))


@quickly
@given(programs)
def test_forward_mode_agrees_with_reverse(program):
    torch.manual_seed(0)
    function, point = function_of(program), (drawn(3, 3), drawn(3, 3))
    close(func.jacfwd(function, (0, 1))(*point), torch.autograd.functional.jacobian(function, point))


@settings(quickly, max_examples=40)
@given(programs)
def test_second_derivatives_agree_in_any_order(program):
    torch.manual_seed(0)
    x, constant = drawn(3, 3), drawn(3, 3)

    def function(x):
        return function_of(program)(x, constant * x).sin().sum()

    expected = torch.autograd.functional.hessian(function, x)
    for outer, inner in (func.jacfwd, func.jacrev), (func.jacrev, func.jacfwd), (func.jacfwd, func.jacfwd):
        close(outer(inner(function))(x), expected)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(4, 3, bidirectional=True)

    def forward(self, x):
        return self.layer(x)[0]


LAYERS = {
    "lstm": lambda: Recurrent(nn.LSTM),
    "gru": lambda: Recurrent(nn.GRU),
    "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 5, dropout=0),
    "convnet": lambda: nn.Sequential(
        nn.Conv1d(2, 4, 2, groups=2), nn.MaxPool1d(2, 1), nn.GroupNorm(2, 4), nn.AvgPool1d(2)
    ),
    "batch norm": lambda: nn.Sequential(nn.BatchNorm1d(2, track_running_stats=False), nn.ConvTranspose1d(2, 3, 2)),
}


@pytest.mark.parametrize("device", ["cpu", "example"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_layers(layer, device):
    torch.manual_seed(0)
    model, xs = layer().to(device, torch.float64), drawn(4, 3, 2, 4).to(device)
    weights = {name: each.detach() for name, each in model.named_parameters()}

    def loss(weights, x):
        assert x.device.type == device
        return func.functional_call(model, weights, x).sin().sum()

    batched = torch.vmap(func.grad(loss), (None, 0))(weights, xs)
    gradient = func.grad(loss)(weights, xs[2])
    close({name: each[2] for name, each in batched.items()}, gradient)
    slope = func.jvp(lambda weights: loss(weights, xs[2]), (weights,), (weights,))[1]
    close(slope, sum((gradient[name] * each).sum() for name, each in weights.items()))


def trees_and_chunks(torch):
    def function(pair, scale):
        return {"sum": pair["a"] + pair["b"][0] * scale, "constant": (torch.ones(2), 7)}

    arguments = {"a": torch.randn(2, 5), "b": [torch.randn(5, 2)]}, 3.0
    options = ({"a": -1, "b": 0}, None), {"sum": 1, "constant": (0, None)}
    return torch.vmap(function, *options)(*arguments), torch.vmap(torch.dot, chunk_size=2)(
        torch.randn(5, 3), torch.randn(5, 3)
    )


def writes_reach_the_argument(torch):
    leaf = torch.randn(3, 2, requires_grad=True)
    torch.vmap(lambda row: row.mul_(row.sum()), 1)(x := leaf * 1)
    return x, torch.autograd.grad(x.square().sum(), leaf)


def randomness(torch):
    def noisy(x):
        return x + torch.rand(2), torch.randn(20) * x[0], torch.zeros_like(x).uniform_()

    return [torch.vmap(noisy, randomness=how)(torch.ones(3, 2)) for how in ("different", "same")]


def own_rules(torch):
    class Cube(torch.autograd.Function):
        forward = staticmethod(lambda x: torch.from_numpy(x.numpy(force=True) ** 3))
        backward = staticmethod(lambda ctx, grad: 3 * grad * ctx.saved_tensors[0] ** 2)
        jvp = staticmethod(lambda ctx, tangent: 3 * tangent * ctx.saved_tensors[0] ** 2)
        vmap = staticmethod(lambda info, dims, x: (Cube.apply(x), dims[0]))

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

    x = torch.randn(2, 3)
    return torch.vmap(torch.vmap(torch.func.grad(Cube.apply)), 1)(x), torch.func.hessian(lambda x: Cube.apply(x).sum())(
        x[0]
    )


def custom_ops(torch):
    @torch.library.custom_op("tests::ranked", mutates_args=())
    def ranked(x: torch.Tensor, by: float) -> torch.Tensor:
        return torch.from_numpy(np.sort(x.numpy()) * by)

    x = torch.randn(4, 3)
    by_a_loop = torch.vmap(ranked, (1, None))(x, 2.0)
    ranked.register_vmap(lambda info, dims, x, by: (-ranked(x.movedim(dims[0], 0), by), 0))
    return by_a_loop, torch.vmap(ranked, (1, None))(x, 2.0)


def learning_to_learn(torch):
    weight, tasks = torch.randn(3, requires_grad=True), torch.randn(4, 3)

    def loss(weight, task):
        return (weight * task).tanh().sum()

    adapted = torch.vmap(lambda task: loss(weight - 0.1 * torch.func.grad(loss)(weight, task), task))(tasks)
    return adapted, torch.autograd.grad(adapted.sum(), weight)


def vectorised(torch):
    def function(a, b):
        return a.sin() * b.sum(), b @ b

    point, functional = (torch.randn(2), torch.randn(3)), torch.autograd.functional
    jacobians = [
        functional.jacobian(function, point, vectorize=True, strategy=each) for each in ("reverse-mode", "forward-mode")
    ]
    value, linear = torch.func.linearize(function, *point)
    return jacobians, torch.func.jacrev(function, (1, 0), chunk_size=2)(*point), value, linear(*point)


def under_autocast(torch):
    layer = torch.nn.Linear(3, 2)
    with torch.autocast("cpu"):
        results = (
            torch.vmap(torch.func.jacrev(layer))(torch.ones(2, 3)),
            torch.func.jvp(layer, (torch.ones(3),), (torch.eye(3)[0],))[1],
        )
    return [each.detach() for each in results]


def under_modes_without_grad(torch):
    found, x = [], torch.randn(3)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            found += [
                torch.func.jacrev(torch.sin)(x),
                torch.func.jacfwd(torch.sin)(x),
                torch.func.vjp(torch.sin, x)[1](x),
            ]
    return found


def dual_numbers(torch):
    forward, x = importlib.import_module(f"{torch.__name__}.autograd.forward_ad"), torch.randn(4)
    with forward.dual_level(), torch.no_grad():
        dual, plain = forward.make_dual(x.clone(), x.cos()), torch.zeros(2, 4)
        row = plain[1]
        plain[1, 1:3] = dual[:2] ** 2
        found = [
            tuple(forward.unpack_dual(each)) for each in (row, plain.T, dual.detach(), dual.argmax(), dual.double())
        ]
    return found, forward.unpack_dual(dual).tangent


@pytest.mark.parametrize(
    "program",
    [
        trees_and_chunks,
        writes_reach_the_argument,
        randomness,
        own_rules,
        custom_ops,
        learning_to_learn,
        vectorised,
        under_autocast,
        under_modes_without_grad,
        dual_numbers,
        lambda torch: torch.vmap(lambda x: x @ torch.ones(3, 2))(torch.ones(0, 4, 3)),
        lambda torch: torch.vmap(lambda x, at: x[at], (None, 0))(torch.randn(5, 2), torch.tensor([4, 0, -1])),
    ],
)
def test_beside_pytorch(agrees, program):
    agrees(program)


@pytest.mark.parametrize(
    "body",
    [
        lambda torch, x: x.sum().item(),
        lambda torch, x: x.nonzero(),
        lambda torch, x: x if x.sum() > 0 else -x,
        lambda torch, x: x[x > 0],
        lambda torch, x: x.numpy(),
        lambda torch, x: torch.zeros(2).add_(x),
        lambda torch, x: torch.ones(2).exp().copy_(x),
        lambda torch, x: x + torch.rand(2),
        lambda torch, x: (x * torch.ones(2, requires_grad=True)).sum().backward(),
    ],
)
def test_what_cannot_be_batched_raises(agrees, body):
    agrees(lambda torch: torch.vmap(lambda x: body(torch, x))(torch.ones(3, 2)), raises=True)


@pytest.mark.parametrize("body", [lambda x: x.resize_(4), lambda x: x.as_strided((4,), (1,))])
def test_no_sample_reaches_past_the_memory(body):
    with pytest.raises(RuntimeError):
        torch.vmap(body)(torch.ones(3, 2))


def test_a_function_without_a_rule_refuses_forward_mode():
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)

    with pytest.raises(NotImplementedError, match="jvp"):
        func.jvp(Double.apply, (drawn(2),), (drawn(2),))


def test_a_checkpoint_repeats_each_samples_own_draws():
    def function(x):
        return F.dropout(x.sin(), 0.5).square()

    x, found = drawn(6, 8).requires_grad_(), []
    for each in function, lambda x: checkpoint(function, x, use_reentrant=False):
        torch.manual_seed(0)
        found.append(torch.autograd.grad(torch.vmap(each, randomness="different")(x).sum(), x))
    close(*found)


@pytest.mark.parametrize("outer", [func.jacfwd, func.jacrev])
@pytest.mark.parametrize("inner", [func.jacfwd, func.jacrev])
def test_second_derivatives_through_a_checkpoint(outer, inner):
    def function(x):
        return F.layer_norm(x.exp(), (3,)).sin().sum()

    x = drawn(3)
    close(outer(inner(lambda x: checkpoint(function, x, use_reentrant=False)))(x), func.hessian(function)(x))


def test_gradcheck_finds_a_wrong_tangent():
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x * 2)
        jvp = staticmethod(lambda ctx, tangent: tangent * 3)

    x, options = torch.randn(3, dtype=torch.complex128, requires_grad=True), {"check_forward_ad": True}
    assert torch.autograd.gradcheck(
        lambda x: x.abs() * x, x, check_batched_grad=True, check_batched_forward_grad=True, **options
    )
    with pytest.raises(RuntimeError, match="forward mode"):
        torch.autograd.gradcheck(Double.apply, x, **options)


def test_launches_do_not_grow_with_the_batch_nor_memory_with_the_depth():
    class Count(Interpreter):
        launches = 0

        def launch(self, plan, outputs, inputs):
            self.launches += 1
            super().launch(plan, outputs, inputs)

    model, counts = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.Linear(4, 2)), []
    for size in 2, 50:
        with Count() as count:
            torch.vmap(func.jacrev(model))(torch.ones(size, 3))
        counts.append(count.launches)
    assert counts[0] == counts[1]
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(5), torch.ones(5))
        first = weakref.ref((x := x.softmax(0))._storage)
        x = x.sin().cumsum(0)
        assert (first(), x.grad_fn, forward_ad.unpack_dual(x).tangent.grad_fn) == (None, None, None)


@pytest.mark.parametrize(
    ("weight", "sample", "use"),
    [
        ((30, 40), (40,), F.linear),
        ((30, 40), (2, 30), lambda x, weight: x @ weight),
        ((30, 40), (40,), lambda x, weight: weight @ x),
        ((20, 20, 3), (1, 20, 3), F.conv1d),
        ((20, 20, 3), (20, 1), F.conv_transpose1d),
        ((30, 40), (2,), lambda x, weight: F.embedding(x.abs().long(), weight)),
    ],
)
def test_backward_from_outside_holds_no_gradient_of_a_weight_for_each_sample(weight, sample, use):
    class Largest(Interpreter):
        numel = 0

        def launch(self, plan, outputs, inputs):
            self.numel = max(self.numel, *(each._storage.spec.numel for each in outputs))
            super().launch(plan, outputs, inputs)

    weight, xs = drawn(*weight).requires_grad_(), drawn(4, 5, *sample)
    loss = torch.vmap(torch.vmap(lambda x: use(x, weight)))(xs).sin().sum()
    with Largest() as largest:
        found = torch.autograd.grad(loss, weight)
    close(found, torch.autograd.grad(sum(use(x, weight).sin().sum() for x in xs.flatten(0, 1)), weight))
    assert largest.numel <= 2 * weight.numel()
