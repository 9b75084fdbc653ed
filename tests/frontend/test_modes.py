"""Function modes, wrapper subclasses, trees, and contexts that a generator leaves open."""

import collections
import contextlib
import importlib
import threading

import pytest

import rushlight as torch
from rushlight.utils import _pytree

OPERATORS = "+ - * / // % ** & | ^ << >>".split()
EXPRESSIONS = [f"{left} {each} {right}" for each in OPERATORS for left, right in ("xx", "x1", "1x")]
EXPRESSIONS += [f"x {each}= 1" for each in OPERATORS if each != "/"] + [
    f"x {each} 1" for each in "== != < <= > >=".split()
]
EXPRESSIONS += "x@x; -x; +x; ~x; abs(x); 1 in x; x.T; x[0]; x[0] = 1; x.data; torch.zeros(2); torch.cat([x, x])".split(
    "; "
)
EXPRESSIONS += ["torch.nn.functional.softmax(x.float(), 0)", "x.float().mean()", "float(x[0, 0])"]


def logging(torch, seen):
    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **kwargs or {})

    return Log()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_mode_sees_each_call_once_under_pytorchs_name(agrees, expression):
    def program(torch):
        seen, x = [], torch.ones(2, 2, dtype=torch.long)
        with logging(torch, seen):
            exec(expression, {"torch": torch, "x": x})
        return seen

    agrees(program)


def test_modes_come_before_subclasses_and_those_before_autocast(agrees):
    def program(torch):
        seen = []

        class Noting(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append(str(args[1].dtype)) if func.__name__ == "matmul" else None
                return super().__torch_function__(func, types, args, kwargs)

        x, plain = torch.ones(2, 2).as_subclass(Noting), torch.ones(2, 2)
        with logging(torch, seen), torch.autocast("cpu"):
            result = x @ plain
        return seen, type(result).__name__, str(result.dtype)

    agrees(program)


def test_a_mode_leaves_other_threads_and_foreign_operands_alone():
    seen, x = [], torch.ones(2)
    with logging(torch, seen):
        in_a_thread(x.exp)
        assert (x == "text") is False
    assert seen == []


def test_defining_a_subclass_leaves_tensor_as_it_is():
    before = dict(vars(torch.Tensor))
    type("Sub", (torch.Tensor,), {})
    assert dict(vars(torch.Tensor)) == before


def test_a_wrapper_subclass_answers_for_itself():
    class Scaled(torch.Tensor):
        def __new__(cls, inner):
            self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
            self.inner = inner
            return self

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.sin:
                return super().__torch_function__(func, types, args, kwargs)
            return func(*_pytree.tree_map_only(cls, lambda each: each.inner * 10, args), **kwargs or {})

    x = Scaled(torch.arange(3.0))
    assert (x.shape, (1 + x).tolist(), x[1].item(), torch.cat([x, x]).sum().item()) == ((3,), [1, 11, 21], 10, 60)
    with pytest.raises(NotImplementedError, match="Scaled has no memory"):
        torch.sin(x)


@pytest.mark.parametrize(
    "make",
    [
        lambda cls: torch.Tensor._make_wrapper_subclass(cls, (2,)),
        lambda cls: torch.Tensor._make_subclass(cls, torch.ones(2)),
        lambda cls: torch.ones(2).as_subclass(cls),
        lambda cls: cls([1.0, 2.0]),
    ],
)
def test_torch_dispatch_is_never_ignored(make):
    class Dispatching(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return 0

    x = make(Dispatching)
    for use in lambda: x + 1, lambda: torch.ones(2).add_(x[:1]), x.tolist, x.zero_:
        with pytest.raises(NotImplementedError, match="__torch_dispatch__"):
            use()


def test_trees(agrees):
    Point = collections.namedtuple("Point", "x y")

    def program(torch):
        trees = importlib.import_module(f"{torch.__name__}.utils._pytree")
        tree = {"b": (1, [2, None]), "a": Point(3, collections.OrderedDict(k=4)), "c": collections.deque([5], 3)}
        tree["d"] = collections.defaultdict(list, z=torch.Size([6]))
        leaves, structure = trees.tree_flatten(tree)
        paths = [trees.keystr(path) for path, _ in trees.tree_flatten_with_path(tree)[0]]
        paired = trees.tree_map(lambda a, b: (a, b), {"p": 1, "q": 2}, {"q": [3], "p": 4})
        prefixes = [
            trees._broadcast_to_and_flatten(each, trees.tree_structure(([1, 2], 3))) for each in (0, (1, 2), (1,))
        ]
        rebuilt = trees.tree_unflatten(leaves, structure) == tree
        return repr(
            (leaves, structure.num_leaves, paths, paired, prefixes, rebuilt, trees.tree_map_only(int, str, tree))
        )

    agrees(program)


def in_a_thread(call):
    results = []
    thread = threading.Thread(target=lambda: results.append(call()))
    thread.start()
    thread.join()
    return results[0]


def hooks_are_on():
    return torch._autograd.mode.mode.saving is not None


CONTEXTS = {
    "no_grad": (torch.no_grad, lambda: not torch.is_grad_enabled()),
    "inference_mode": (torch.inference_mode, torch.is_inference_mode_enabled),
    "set_grad_enabled": (lambda: torch.set_grad_enabled(False), lambda: not torch.is_grad_enabled()),
    "autocast": (lambda: torch.autocast("cpu"), lambda: torch.ones(1, 1).mm(torch.ones(1, 1)).dtype is torch.bfloat16),
    "device": (lambda: torch.device("meta"), lambda: torch.ones(1).is_meta),
    "saved_tensors_hooks": (torch.autograd.graph.save_on_cpu, hooks_are_on),
}


def suspended(context):
    def items():
        with context():
            yield

    next(stream := items())
    return stream


@pytest.mark.parametrize(("context", "is_on"), CONTEXTS.values(), ids=CONTEXTS)
def test_a_suspended_generator_does_not_outlast_the_block_around_it(context, is_on):
    with context():
        stream = suspended(context)
    states = [is_on()]
    stream.close()
    with context():
        states.append(is_on())
    assert [*states, is_on()] == [False, True, False]


@pytest.mark.parametrize(("context", "is_on"), CONTEXTS.values(), ids=CONTEXTS)
@pytest.mark.parametrize("busy", [False, True])
def test_a_generator_that_another_thread_finishes_restores_the_first(context, is_on, busy):
    stream = suspended(context)
    with context() if busy else contextlib.nullcontext():
        assert in_a_thread(lambda: (next(stream, "end"), is_on())) == ("end", False)
        assert is_on() == busy
    assert not is_on()
