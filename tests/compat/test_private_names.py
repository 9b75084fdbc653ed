"""PyTorch's private names, and the small features that only libraries use, answer as PyTorch's do."""

import copy
import importlib
import sys
from typing import Dict, List, Optional, Tuple  # noqa: UP035

import pytest

import rushlight


def module_of(torch, name):
    return importlib.import_module(f"{torch.__name__}.{name}")


def pair(torch):
    return [torch.rand(3) + 0.1, torch.rand(2, 2) + 0.1]


def test_every_foreach_op(agrees, oracle):
    operands = dict.fromkeys("add clamp_max clamp_min copy div maximum minimum mul pow sub".split(), 1)
    operands |= dict.fromkeys("addcdiv addcmul lerp".split(), 2)
    for name in {each for each in dir(oracle) if each.startswith("_foreach")} - {"_foreach_mm", "_foreach_powsum"}:
        count = operands.get(name.removeprefix("_foreach_").rstrip("_"), 0)
        agrees(lambda torch: getattr(torch, name)(*(pair(torch) for _ in range(count + 1))))  # noqa: B023


@pytest.mark.parametrize(
    "program",
    [
        lambda torch: torch._foreach_addcmul(pair(torch), pair(torch), pair(torch), [2.0, 3.0]),
        lambda torch: torch._foreach_addcdiv_(pair(torch), pair(torch), pair(torch), torch.tensor([2.0, 3.0])),
        lambda torch: torch._foreach_addcmul_(pair(torch), pair(torch), pair(torch), value=0.5),
        lambda torch: torch._foreach_lerp(pair(torch), pair(torch), weight=0.25),
        lambda torch: (torch._foreach_pow(2.0, pair(torch)), torch._foreach_maximum(pair(torch), 0.5)),
        lambda torch: (torch._foreach_norm(pair(torch), ord=1), torch._foreach_mul(pair(torch), torch.tensor(2.0))),
        lambda torch: str(torch._C._nn._parse_to("cpu", torch.half, True)),
        lambda torch: str(torch._C._nn._parse_to(torch.ones(1).double())),
        lambda torch: torch._convert_indices_from_coo_to_csr(torch.tensor([0, 0, 2]), 4, out_int32=True),
        lambda torch: torch._convert_indices_from_csr_to_coo(torch.tensor([0, 2, 2, 3]), torch.tensor([1, 2, 0])),
        lambda torch: torch._softmax_backward_data(torch.rand(2, 3), torch.rand(2, 3), 1, torch.float32),
        lambda torch: torch._log_softmax_backward_data(torch.rand(2, 3), torch.rand(2, 3), 0, torch.float32),
        lambda torch: torch._utils._unflatten_dense_tensors(torch._utils._flatten_dense_tensors(x := pair(torch)), x),
        lambda torch: [torch._utils._get_device_index(each, allow_cpu=True) for each in ("cpu", "cuda:1", 2)],
        lambda torch: (torch._tensor_str._tensor_str(torch.eye(2), 3), torch._tensor_str.get_printoptions()),
        lambda torch: torch._tensor_str._add_suffixes("Index([1]", ["dim_size=2"], 6, False),
        lambda torch: repr((torch.sym_max(1, 2), torch.sym_min(1, 2.0), torch.sym_int(-1.5), torch.sym_sum([1, 2]))),
        lambda torch: (torch.get_device_module("cpu") is torch.cpu, torch.get_deterministic_debug_mode()),
        lambda torch: torch.nn.grad.conv1d_input((1, 4, 6), torch.rand(2, 2, 3), torch.rand(1, 2, 2), 2, groups=2),
        lambda torch: torch.nn.grad.conv1d_weight(torch.rand(1, 4, 6), (2, 4, 3), torch.rand(1, 2, 6), padding=1),
        lambda torch: (torch.nn._reduction.get_enum("sum"), torch.nn.modules.module._addindent("a\nb", 2)),
        lambda torch: torch.utils.data._DatasetKind.Iterable,
        lambda torch: sys.getsizeof(torch.ones(100).untyped_storage()),
        lambda torch: module_of(torch, "distributed.constants").default_pg_timeout,
    ],
)
def test_an_answer(agrees, program):
    agrees(program)


def test_control_flow_runs_in_python():
    x = rushlight.ones(2)
    assert rushlight.cond(x.sum() > 3, rushlight.neg, rushlight.exp, (x,)).equal(x.exp())
    assert rushlight.while_loop(lambda n: n < 5, lambda n: (2 * n,), (rushlight.tensor(1),))[0] == 8
    with pytest.raises(ValueError, match="negative"):
        rushlight._check_tensor_all_with(ValueError, x < 0, lambda: "negative")


@pytest.mark.parametrize("shapes", [((8, 4), (3, 4, 4)), ((3, 4, 4), (4, 8)), ((4, 8), (8, 4))])
def test_grouped_products(agrees, shapes):
    def program(torch):
        a, b = (torch.randn(shape, requires_grad=True) for shape in shapes)
        product = torch.nn.functional.grouped_mm(a, b, offs=torch.tensor([4, 4, 8], dtype=torch.int32))
        return product, torch.autograd.grad(product.square().sum(), (a, b))

    agrees(program, atol=1e-5)


def test_a_tensors_dictionary_holds_only_what_users_put_there(agrees):
    def program(torch):
        weight, other = torch.nn.Parameter(torch.ones(2)), torch.ones(2)
        weight.sum().backward()
        seen = [dict(vars(weight)), dict(vars(weight[0]))]
        weight.note = "a"
        vars(weight)["mark"] = "b"
        other.__dict__.update(vars(weight))
        seen += [other.mark, other.requires_grad, other.grad, vars(weight).pop("note"), hasattr(weight, "note")]
        weight.__dict__ = {"new": 1}
        return seen, dict(vars(weight)), weight.grad, copy.deepcopy(vars(weight))

    agrees(program)


def test_replacing_the_dictionary_keeps_the_history_behind_a_mixin(agrees):
    def program(torch):
        mixin = type("Mixin", (), {})
        noted = type("Noted", (type("Other", (), {}), type("Inner", (mixin, torch.Tensor), {})), {})
        result = (torch.ones(2, requires_grad=True) * 2).as_subclass(noted)
        result.__dict__ = {"note": 1}
        return result.requires_grad, dict(vars(result)), result.note

    agrees(program)


def test_an_override_of_a_function_may_call_the_method(agrees):
    def program(torch):
        class Doubling(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return 2 * args[0].sum() if func is torch.sum else super().__torch_function__(func, types, args, kwargs)

        return torch.sum(torch.ones(3).as_subclass(Doubling)).item()

    agrees(program)


def test_a_tensor_over_a_file(agrees, tmp_path):
    def program(torch):
        name = str(tmp_path / torch.__name__)
        torch.from_file(name, True, 3, dtype=torch.int16).fill_(7)
        torch.from_file(name, size=3, dtype=torch.int16).zero_()
        return torch.from_file(name, size=2, dtype=torch.int16)

    agrees(program)
    agrees(lambda torch: torch.from_file(str(tmp_path / torch.__name__), size=9), raises=True)


def test_a_function_can_tell_that_it_is_inside_vmap(agrees):
    def program(torch):
        seen, functorch = [], torch._C._functorch

        def look(x):
            seen.append([torch._C._are_functorch_transforms_active(), functorch.maybe_current_level()])
            seen.append([functorch.is_batchedtensor(each) for each in (x + 1, torch.ones(1))])
            return x

        look(torch.vmap(look)(torch.ones(2)))
        return seen

    agrees(program)


def test_a_mode_can_skip_initialisation(agrees):
    def program(torch):
        class Skipping(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                is_skipped = str(getattr(func, "__module__", "")).endswith("nn.init")
                return None if is_skipped else func(*args, **kwargs or {})

        with Skipping():
            *_, norm = torch.nn.Linear(2, 2), torch.nn.Conv1d(2, 2, 1), torch.nn.Embedding(2, 2), torch.nn.LayerNorm(2)
        return norm.weight, torch.rand(1)

    agrees(program)


def test_the_older_questions_about_autocast(agrees):
    def program(torch):
        with torch.autocast("cpu", torch.half):
            inside = torch.is_autocast_cpu_enabled(), torch._C._is_any_autocast_enabled()
            return inside, str(torch.get_autocast_cpu_dtype())

    agrees(program)


def test_a_subclass_can_be_left(agrees):
    def program(torch):
        marked = torch.ones(2).as_subclass(type("Marked", (torch.Tensor,), {}))
        return type(marked + 1).__name__, type(marked.as_subclass(torch.Tensor)).__name__

    agrees(program)


def test_swapping_tensors(agrees):
    def program(torch):
        weight, plain = torch.nn.Parameter(torch.ones(2)), torch.arange(3)
        weight.note = "kept"
        torch.utils.swap_tensors(weight, plain)
        return weight, plain, type(plain).__name__, plain.note, dict(vars(weight))

    agrees(program)


def test_a_lazy_buffer(agrees):
    def program(torch):
        class Total(torch.nn.modules.lazy.LazyModuleMixin, torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.nn.UninitializedBuffer())

            def initialize_parameters(self, x):
                self.total.materialize(x.shape)
                self.total.zero_()

            def forward(self, x):
                return self.total.add_(x)

        layer, is_lazy = Total(), torch.nn.parameter.is_lazy
        return is_lazy(layer.total), layer(torch.ones(2)), is_lazy(layer.total), type(layer.total).__name__

    agrees(program)


def test_futures(agrees):
    def program(torch):
        first, second = torch.futures.Future(), torch.futures.Future()
        both = torch.futures.collect_all([first, second.then(lambda done: done.value() + 1)])
        second.set_result(2)
        early = both.done()
        first.set_result(1)
        return early, [each.value() for each in both.wait()], torch.jit.wait(torch.jit.fork(torch.ones, 2))

    def failing(torch):
        (future := torch.futures.Future()).set_result(1)
        return torch.futures.wait_all([future.then(lambda done: 1 / 0)])

    agrees(program)
    agrees(failing, raises=True)


def test_jit_isinstance_looks_inside(agrees):
    kinds = [List[int], Dict[str, int], Tuple[int, str], Optional[int], (int, str)]  # noqa: UP006, UP045
    values = [[1], ["a"], {"a": 1}, {"a": "b"}, (1, "a"), (1,), None, 1]
    agrees(lambda torch: [bool(torch.jit.isinstance(value, kind)) for value in values for kind in kinds])


def test_weak_keys_are_told_apart_by_identity():
    first, second = rushlight.ones(2), rushlight.ones(2)
    notes = rushlight.utils.weak.WeakIdKeyDictionary({first: 1, second: 2})
    del first
    assert (list(notes.values()), second in notes) == ([2], True)
