"""The cache in C does what the one in Python does."""

import weakref

import pytest

from rushlight._base import memo


@pytest.fixture(params=["python", "c"])
def remembering(request):
    return (memo if request.param == "python" else pytest.importorskip("rushlight._base._cache")).remembering


class Result:
    def __init__(self, *arguments, **keywords):
        self.call = arguments, keywords


def test_only_equal_calls_share_a_result(remembering):
    make, _ = remembering(Result, 32)
    calls = [((), {}), ((0,), {}), ((False,), {}), ((0.0,), {}), (((0,),), {}), ((0, 0), {}), ((-1,), {}), ((-2,), {})]
    calls += [((), {"a": 0}), ((), {"b": 0}), ((0,), {"a": 0}), ((), {"a": 0, "b": 1})]
    results = [make(*arguments, **keywords) for arguments, keywords in calls]
    assert repr([each.call for each in results]) == repr(calls)
    assert [make(*arguments, **keywords) for arguments, keywords in calls] == results
    assert make(tuple(range(999))) is make(tuple(range(999)))


def test_a_result_in_use_outlasts_those_that_come_once(remembering):
    make, forget = remembering(Result, 8)
    favourite, others = weakref.ref(make("favourite")), []
    for number in range(100):
        assert make("favourite") is favourite()
        others.append(weakref.ref(make(number)))
    assert sum(each() is not None for each in others) == 7
    forget()
    assert [each() for each in (favourite, *others)] == [None] * 101


def test_errors_are_passed_on_and_not_remembered(remembering):
    values = []
    last, _ = remembering(lambda key: values[-1], 2)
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
            forget()
            return count(5) != 5

    count, forget = remembering(lambda key: key and count(key - 1) + 1 if isinstance(key, int) else "odd", 2)
    assert [count(50), count(Meddler()), count(Meddler()), count(9)] == [50, "odd", "odd", 9]
