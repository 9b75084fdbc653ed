"""The cache in C does what the one in Python does, and their budget follows the program."""

import weakref

import pytest

import rushlight as torch
from rushlight import nn
from rushlight._base import memo
from rushlight._dispatch.interpreters import Interpreter


@pytest.fixture(params=["python", "c"])
def remembering(request):
    module = memo if request.param == "python" else pytest.importorskip("rushlight._base._cache")

    def remembering(function):
        entries = []
        return module.remembering(function, (entries, [10**6], None)), entries

    return remembering


class Result:
    def __init__(self, *arguments, **keywords):
        self.call = arguments, keywords


def test_only_equal_calls_share_a_result(remembering):
    make, _ = remembering(Result)
    calls = [((), {}), ((0,), {}), ((False,), {}), ((0.0,), {}), (((0,),), {}), ((0, 0), {}), ((-1,), {}), ((-2,), {})]
    calls += [((), {"a": 0}), ((), {"b": 0}), ((0,), {"a": 0}), ((), {"a": 0, "b": 1})]
    results = [make(*arguments, **keywords) for arguments, keywords in calls]
    assert repr([each.call for each in results]) == repr(calls)
    assert [make(*arguments, **keywords) for arguments, keywords in calls] == results
    assert make(tuple(range(999))) is make(tuple(range(999)))


def test_each_entry_is_reported_and_can_be_forgotten(remembering):
    make, entries = remembering(Result)
    results = [weakref.ref(make(number % 100)) for number in range(300)]
    assert (len(entries), len({each() for each in results})) == (100, 100)
    entries[0]()
    assert [each() for each in results] == [None] * 300


def test_errors_are_passed_on_and_not_remembered(remembering):
    values = []
    last, _ = remembering(lambda key: values[-1])
    with pytest.raises(IndexError):
        last(0)
    with pytest.raises(TypeError, match="unhashable"):
        last([])
    values.append(5)
    assert last(0) == 5


def test_keys_and_functions_may_use_the_cache(remembering):
    class Meddler:
        def __hash__(self):
            return 0

        def __eq__(self, other):
            entries[0]()
            return count(5) != 5

    count, entries = remembering(lambda key: key and count(key - 1) + 1 if isinstance(key, int) else "odd")
    assert [count(50), count(Meddler()), count(Meddler()), count(9)] == [50, "odd", "odd", 9]


@pytest.mark.eager
def test_a_model_of_very_many_fixed_shapes_soon_plans_nothing(monkeypatch):
    with torch.device("meta"):
        layers = [nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size + 1)) for size in range(2, 400)]
    prepared = []
    monkeypatch.setattr(torch.device("meta")._backend, "prepare", lambda call: prepared.append(call) or (lambda *_: 0))
    for _ in range(5):
        prepared.clear()
        nn.Sequential(*layers)(torch.ones(3, 2, device="meta")).sum().backward()
    assert prepared == []


def test_ever_new_shapes_leave_little_behind():
    launches, source = weakref.WeakSet(), torch.empty(10**6, device="meta")

    class Watch(Interpreter):
        def launch(self, plan, outputs, inputs):
            launches.add(plan._prepared)

    with Watch():
        for size in range(1000, 41000):
            (source[:size] * 2).sum()
            if size % 1000 == 0:
                assert len(memo._budget.spent) <= memo.MOST_ENTRIES
    assert len(launches) < memo.FEWEST_ENTRIES
