"""The replay in C does what the one in Python does."""

import sys

import pytest

import rushlight as torch
from rushlight._dispatch import replay
from rushlight._dispatch.array import Storage

SPEC = torch.ones(2)._spec


@pytest.fixture(params=["python", "c"])
def module(request):
    return replay if request.param == "python" else pytest.importorskip("rushlight._dispatch._replay")


def test_a_producer_allocates_launches_and_wraps(module):
    calls, handle = [], object()
    made = module.producer(lambda *arguments: calls.append(arguments), SPEC, lambda: handle)(torch.Tensor, "x", 3)
    assert calls == [(handle, 0, "x", 3)]
    assert (type(made), made._spec, made._offset) == (torch.Tensor, SPEC, 0)
    fields = [name for name in Storage.__slots__ if name != "__weakref__"]
    assert [getattr(made._storage, name) for name in fields] == [
        getattr(Storage(handle, SPEC), name) for name in fields
    ]


@pytest.mark.parametrize(("raised", "seen"), [(MemoryError, torch.OutOfMemoryError), (IndexError, IndexError)])
def test_failures_pass_through_and_keep_nothing(module, raised, seen):
    def fail(*arguments):
        raise raised

    handle = object()
    references = sys.getrefcount(handle)
    for run in (
        module.producer(fail, SPEC, lambda: handle),
        module.producer(None, SPEC, fail),
        module.writer(fail, SPEC),
    ):
        with pytest.raises(seen):
            run(torch.Tensor, handle)
    assert sys.getrefcount(handle) == references
