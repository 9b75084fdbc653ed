"""`capture` has one step's effect on every call, keeps tensors live, and refuses what it cannot freeze."""

import copy
import gc
import weakref

import numpy as np
import pytest

import rushlight as torch
from rushlight import nn

F = nn.functional


def both(scenario, *, replays=True):
    """`scenario(wrap)` gives the same with and without capture, which spares some calls if it `replays`."""
    results, counts = [], []
    for policy in torch.capture, lambda function: function:
        counts.append(0)

        def wrap(function, policy=policy):
            def counted(*arguments, **keywords):
                counts[-1] += 1
                return function(*arguments, **keywords)

            return policy(counted)

        torch.manual_seed(0)
        results.append(scenario(wrap))
    torch.testing.assert_close(*results)
    assert (counts[0] < counts[1]) == replays


def net():
    layers = nn.Conv2d(1, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU6(), nn.Dropout(0.2), nn.AvgPool2d(2, 1, 1)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)).double()


def batch(size=4):
    return torch.randn(size, 1, 5, 5).double(), torch.randint(3, (size,))


class SignDescent(torch.optim.Optimizer):
    """Like those of other libraries, it counts in Python and reads values."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})
        self.count = 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        for each in self.param_groups[0]["params"]:
            each -= each.grad.sign() * self.param_groups[0]["lr"] / (self.count + each.grad.norm().item())


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.RAdam, torch.optim.SGD, SignDescent])
def test_training_follows_the_schedule_and_the_seed(kind, set_to_none):
    def scenario(wrap):
        model = net()
        optimizer = kind(model.parameters(), 0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 20, cycle_momentum=False)

        @wrap
        def step(x, y):
            optimizer.zero_grad(set_to_none)
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.5)
            optimizer.step()
            schedule.step()
            return {"loss": loss.detach(), "norm": norm}

        results = [step(*batch(size)) for size in (4, 4, 4, 4, 4, 3, 4, 4, 3, 3, 3, 4)]
        return results, model.state_dict(), [each.grad for each in model.parameters()], torch.rand(1)

    both(scenario)


def test_gradients_accumulate_for_an_optimiser_outside():
    def scenario(wrap):
        model, kept = net(), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        backward = wrap(lambda x, y: F.cross_entropy(model(x), y).backward())
        for step in range(1, 13):
            backward(*batch())
            if step % 3 == 0:
                kept.append(model[0].weight.grad)
                optimizer.step()
                optimizer.zero_grad()
        return kept, model.state_dict()

    both(scenario)


def test_a_closure():
    def scenario(wrap):
        model = net()
        optimizer = torch.optim.Adam(model.parameters())

        @wrap
        def step(x, y):
            def closure():
                optimizer.zero_grad()
                (loss := F.cross_entropy(model(x), y)).backward()
                return loss

            return optimizer.step(closure)

        return [step(*batch()).item() for _ in range(6)]

    both(scenario)


CHANGES = {
    "in place": lambda model: model[0].weight.mul_(2),
    "through data": lambda model: model[1].running_var.data.fill_(3),
    "through NumPy": lambda model: model[6].weight.detach().numpy().fill(0.1),
    "new data": lambda model: setattr(model[6].weight, "data", torch.randn(3, 64).double()),
    "new parameter": lambda model: setattr(model[6], "bias", nn.Parameter(torch.ones(3).double())),
    "new layer": lambda model: model.__setitem__(2, nn.Tanh()),
    "loaded": lambda model: model.load_state_dict(net().state_dict()),
    "assigned": lambda model: model.load_state_dict(net().state_dict(), assign=True),
    "converted": lambda model: model.half().double(),
    "train": lambda model: model.train(),
    "one layer trains": lambda model: model[3].train(),
    "seed": lambda model: (model.train(), torch.manual_seed(5)),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_a_changed_model_is_noticed(change):
    def scenario(wrap):
        model, (x, _), results = net().eval(), batch(), []
        run = wrap(lambda x: model(x))
        for _ in range(3):
            results += [run(x) for _ in range(4)]
            CHANGES[change](model)
        return results

    both(scenario)


def test_grad_mode_autocast_and_defaults_are_guarded():
    def scenario(wrap):
        weight = torch.randn(3, 3, requires_grad=True)
        run, x, results = wrap(lambda x: (x @ weight, torch.ones(1))), torch.randn(3, 3), []
        with torch.no_grad():
            results += [run(x) for _ in range(3)]
            with torch.autocast("cpu"):
                for _ in range(4):
                    results.append(run(x))
                    weight.add_(1)
            torch.set_default_dtype(torch.float64)
            try:
                results.append(run(x))
            finally:
                torch.set_default_dtype(torch.float32)
        return results, [torch.autograd.grad(run(x)[0].sum(), weight) for _ in range(4)]

    both(scenario)


def test_each_call_returns_tensors_of_its_own():
    run = torch.capture(lambda x: (x + 1, torch.zeros(2), torch.tensor([5.0]), x, x[1:], 7))
    results = [run(x := torch.full((2,), float(at))) for at in range(5)]
    assert results[-1][3] is x
    assert results[-1][4].data_ptr() == x[1:].data_ptr()
    for each in results:
        each[1].add_(1), each[2].add_(1)
    assert [[each.tolist() for each in result[:3]] for result in results] == [
        [[at + 1] * 2, [1, 1], [6]] for at in range(5)
    ]


def test_other_arguments_record_again():
    def scenario(wrap):
        run = wrap(lambda x, *, by, how=None: (1 / (x * by)).flip(how or 0))
        x = torch.rand(2, 2)
        cases = (x, 2, None), (x, 0.0, None), (x, -0.0, None), (x.T, 2, None), (x.double(), 2, [1]), (x[0], 2, None)
        return [run(x, by=by, how=how) for x, by, how in cases * 4]

    both(scenario)


def test_arguments_may_alias_each_other_and_the_state():
    def scenario(wrap):
        state, pool = torch.rand(3, 3), torch.rand(4, 3, 3)

        @wrap
        def run(a, b):
            before = a * state
            a.add_(b.T)
            state.mul_(0.5).sub_(b.T)
            return before, a + b

        apart, same = (pool[0].clone(), pool[1].clone()), (state, pool[0])
        pairs = [same] * 3 + [apart] * 4 + [(pool[0], pool[1]), (pool[2], pool[3]), (pool[1], pool[2])] * 2 + [same]
        return [run(*each) for each in pairs], state, pool

    both(scenario)


def test_an_argument_that_overlaps_what_is_written_is_copied_first():
    def scenario(wrap):
        state = torch.arange(9.0).view(3, 3).clone()
        run = wrap(lambda values: state[1:, :2].add_(values).clone())
        return [run(each[:-1, :2]) for each in [*torch.rand(3, 3, 3), state, state]]

    both(scenario)


def test_offsets_count_where_they_are_absolute():
    def scenario(wrap):
        rows = torch.rand(3, 4)
        start, bits = wrap(lambda x: x.as_strided((2,), (1,), 0) + 1), wrap(lambda x: x.view(torch.int16) + 1)
        return [(start(rows[at]), bits(rows[at])) for at in (0, 0, 0, 1, 2, 0)]

    both(scenario)


def test_a_write_is_seen_by_autograd():
    state, run = torch.ones(2), torch.capture(lambda x: x.add_(1))
    for _ in range(4):
        loss = (torch.ones(2, requires_grad=True) * state).sum()
        run(state)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()


def test_random_numbers_stay_live():
    def scenario(wrap):
        own = torch.Generator().manual_seed(3)
        run = wrap(lambda: (torch.randn(3), torch.randn(40), torch.randperm(9), torch.rand(2, generator=own)))
        return [run() for _ in range(6)], torch.rand(1)

    both(scenario)


def test_seeds_and_saved_states_stay_live():
    def scenario(wrap):
        weight = torch.ones(30, requires_grad=True)

        @wrap
        def run():
            with torch.random.fork_rng():
                torch.manual_seed(1)
                fixed = torch.rand(2)
            recomputed = torch.utils.checkpoint.checkpoint(lambda: F.dropout(weight).square(), use_reentrant=False)
            fresh = [torch.rand(2, generator=each) for each in (torch.Generator(), torch.Generator().manual_seed(4))]
            return fixed, fresh, torch.autograd.grad(recomputed.sum(), weight)

        return [run() for _ in range(6)], torch.rand(1)

    both(scenario)


def test_checks_of_values_still_raise():
    def step(p, index):
        noise = torch.rand(2) * 0
        return F.binary_cross_entropy(p + noise, torch.ones(2)) + F.one_hot(index, 3).sum() + p[index]

    run, good = torch.capture(step), (torch.tensor([0.5, 0.2]), torch.tensor([1]))
    for _ in range(3):
        run(*good)
    with pytest.raises(RuntimeError, match=r"test_capturing.py:\d+ was given invalid values"):
        run(good[0] + 1, good[1])
    with pytest.raises(IndexError):
        run(good[0], good[1] + 1)
    assert run(*good).equal(step(*good))


def test_an_op_that_branches_on_values_takes_either_way():
    def scenario(wrap):
        run = wrap(lambda x: x.nanmedian(0).values)
        return [run(torch.tensor([[1.0], [2], [last]])) for last in (3, 4, 5, np.nan, 0, np.nan, np.nan, 1)]

    both(scenario)


@pytest.mark.parametrize(
    "read", [lambda x: x.sum().item(), lambda x: bool(x[0]), lambda x: x.nonzero(), lambda x: x.numpy(), repr]
)
def test_a_host_read_is_refused_with_its_line(read):
    def function(x):
        read(x.add_(1))

    line = (function.__code__.co_firstlineno + 1) if read is repr else read.__code__.co_firstlineno
    with pytest.raises(
        RuntimeError, match=rf"reads the values of a tensor to the host, at .*test_capturing.py:{line}\b"
    ):
        torch.capture(function)(x := torch.ones(2))
    assert x.tolist() == [2, 2]


def test_a_function_that_does_something_else_is_refused_with_its_line():
    calls, state = [], [torch.ones(2)]

    def counting(x):
        calls.append(y := x + 1)
        return y * len(calls)

    def rebinding(x):
        state[0] = state[0] + x

    run = torch.capture(counting)
    run(torch.ones(2))
    with pytest.raises(RuntimeError, match=rf"second recording differs .*py:{counting.__code__.co_firstlineno + 2}\b"):
        run(torch.ones(2))
    run = torch.capture(rebinding)
    with pytest.raises(RuntimeError, match="second recording differs"):
        [run(torch.ones(2)) for _ in range(9)]


def test_an_object_that_hides_tensors_is_refused():
    class Result:
        pass

    with pytest.raises(RuntimeError, match="it returns a Result"):
        torch.capture(lambda x: Result())(torch.ones(1))


def test_a_cache_may_be_filled_on_the_first_call():
    def scenario(wrap):
        cache = {}
        run = wrap(lambda x: x * (cache.get("table") if cache else cache.setdefault("table", torch.arange(3.0).exp())))
        return [run(torch.rand(3)) for _ in range(5)]

    both(scenario)


def test_a_buffer_that_is_replaced_on_every_call_stays_right():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(2))

        def forward(self, x):
            self.total = self.total + x
            return self.total

    def scenario(wrap):
        run = wrap(Counter())
        return [run(torch.rand(2)) for _ in range(6)]

    both(scenario, replays=False)


def test_a_container_that_is_changed_stays_right():
    def scenario(wrap):
        run, cache = wrap(lambda cache, x: cache.update(total=cache["total"] + x)), {"total": torch.zeros(2)}
        return [run(cache, torch.rand(2)) for _ in range(5)], cache

    both(scenario, replays=False)


def test_ever_new_arguments_are_seldom_recorded():
    run, x = torch.capture(lambda x, by: x * by), torch.ones(1)
    assert [run(x, by).item() for by in range(100)] == list(range(100))
    assert "keep changing" in torch.compiler.explain(run, x, -1)
    assert "was replayed" in [torch.compiler.explain(run, x, -2) for _ in range(4)][-1]


def test_a_tensor_that_gathers_history_stays_right():
    def scenario(wrap):
        weight, total = torch.ones(2, requires_grad=True), torch.zeros(2)
        run = wrap(lambda x: total.add_(weight * x).detach().clone())
        return [run(torch.rand(2)) for _ in range(6)], torch.autograd.grad(total.sum(), weight)

    both(scenario, replays=False)


def test_an_optimiser_that_is_handed_other_tensors_stays_right():
    class Scaled(torch.optim.SGD):
        def step(self):
            self.param_groups[0]["params"][0].data.sub_(self.scale)

    def scenario(wrap):
        optimizer = Scaled([weight := torch.ones(2)])

        @wrap
        def step(x):
            optimizer.scale = x * 2
            optimizer.step()

        return [step(torch.rand(2)) for _ in range(6)], weight

    both(scenario, replays=False)


def test_second_derivatives_of_an_argument():
    def scenario(wrap):
        model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
        optimizer = torch.optim.Adam(model.parameters(), 0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            (slope,) = torch.autograd.grad(model(x := x.detach().requires_grad_()).sum(), x, create_graph=True)
            (loss := (slope - x.cos()).square().mean()).backward()
            optimizer.step()
            return loss.detach(), x.grad

        return [step(torch.rand(5, 1)) for _ in range(6)]

    both(scenario)


def test_a_weight_that_is_bytes_under_another_dtype_stays_live_and_is_fused():
    raw = torch.zeros(16, dtype=torch.uint8)
    weight = raw.view(torch.float32)
    run = torch.capture(lambda x: (x + weight).mul_(weight))
    assert [run(torch.ones(4)).sum() for _ in range(4)] == [0] * 4
    assert "fused_map(add, mul)" in torch.compiler.explain(run, torch.ones(4))
    raw.copy_(torch.full((4,), 2.0).view(torch.uint8))
    assert run(torch.ones(4)).tolist() == [6] * 4


def test_transfers_are_repeated():
    def scenario(wrap):
        run = wrap(lambda x: (x.to("numpy") * 2).cpu() + 1)
        return [run(torch.rand(3)) for _ in range(5)]

    both(scenario)


def test_a_model_that_captures_its_own_method_is_copied_and_freed():
    model = nn.Linear(2, 2).requires_grad_(False)
    model.fast, x = torch.capture(model.forward), torch.ones(2)
    assert [model.fast(x).equal(model(x)) for _ in range(4)] == [True] * 4
    other, gone = copy.deepcopy(model), weakref.ref(model)
    other.weight.zero_()
    assert other.fast(x).equal(other.bias)
    del model
    gc.collect()
    assert gone() is None


def test_explain_says_what_became_of_a_call():
    run, x = torch.capture(lambda x: x.sin().exp()), torch.ones(2)
    texts = [torch.compiler.explain(run, x) for _ in range(3)]
    assert [each.splitlines()[0] for each in texts] == ["The call was recorded."] * 2 + ["The call was replayed."]
    assert "fused_map(sin, exp)" in texts[2]
    assert "graph is still to be used" in [torch.compiler.explain(run, x.requires_grad_()) for _ in range(2)][1]
