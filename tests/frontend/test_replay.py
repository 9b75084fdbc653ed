"""A plan launches the same with and without the C accelerator, and shows its interpreters everything."""

import contextlib
import sys
import threading

import pytest

import rushlight as torch
from rushlight._base.memo import forget_all
from rushlight._dispatch.array import Storage, allocator
from rushlight._dispatch.interpreters import Interpreter
from rushlight._dispatch.planning import plan
from rushlight._dispatch.replay import Plan

X = torch.ones(5)[3:]


@pytest.fixture(params=[contextlib.nullcontext, Interpreter], ids=["direct", "interpreted"])
def launching(request):
    found = plan("add", X.dtype, (X._spec, None))
    with request.param():
        yield lambda launch: Plan(found.call, launch, "native", found._converters, found.results, allocator(X._spec))


@pytest.mark.eager
def test_a_plan_allocates_launches_and_wraps(launching):
    calls = []
    found = launching(lambda *arguments: calls.append(arguments))
    made = found.run(torch.Tensor, X, 7)
    found.write_at((1, -2, 0), made, X, True)
    ours, theirs = made._storage.handle, X._storage.handle
    assert repr(calls) == repr([(ours, 0, theirs, 3, 7.0, 0), (ours, 1, theirs, 1, 1.0, 0)])
    assert (type(made), made._spec, made._offset) == (torch.Tensor, found.results[0], 0)
    expected = Storage(ours, made._spec)
    assert all(getattr(made._storage, name) is getattr(expected, name) for name in Storage.__slots__)


@pytest.mark.parametrize(("raised", "seen"), [(MemoryError, torch.OutOfMemoryError), (IndexError, IndexError)])
@pytest.mark.eager
def test_failures_pass_through_and_keep_nothing(launching, raised, seen):
    def fail(*arguments):
        raise raised

    found, references = launching(fail), sys.getrefcount(X._storage.handle)
    for call in lambda: found.run(torch.Tensor, X, 1), lambda: found.write(X, X, 1):
        with pytest.raises(seen):
            call()
    with pytest.raises(TypeError):
        found.run(torch.Tensor, X, None)
    remaining = sys.getrefcount(X._storage.handle)
    assert remaining == references


class Log(Interpreter):
    def __init__(self):
        self.seen = []

    def launch(self, plan, outputs, inputs):
        self.seen.append(plan.call.kernel.name)
        super().launch(plan, outputs, inputs)

    def access(self, purpose, array, proceed):
        self.seen.append(purpose)
        return super().access(purpose, array, proceed)


def test_every_interpreter_sees_launches_and_the_host_but_no_other_thread():
    with Log() as outer, Log() as inner:
        x = torch.tensor([1.0, 2.0]).exp()
        thread = threading.Thread(target=lambda: x.sin().tolist())
        thread.start()
        thread.join()
        assert torch.cat([x, x]).sum().item() == pytest.approx(20.2147, abs=1e-3)
        x.numpy(), x.data_ptr(), x.to("numpy")
    expected = ["upload", "exp", "copy", "copy", "sum", "download", "share", "address", "move"]
    assert outer.seen == inner.seen == expected


@pytest.mark.parametrize(
    "layer",
    [lambda: torch.nn.LSTM(4, 3), lambda: torch.nn.TransformerEncoderLayer(4, 2, 8), lambda: torch.nn.Conv1d(2, 3, 2)],
)
def test_no_launch_goes_around_the_interpreters(layer):
    class Idle(Interpreter):
        def launch(self, plan, outputs, inputs):
            pass

    model, x, launched = layer(), torch.ones(3, 2, 4), []
    backend = torch.device("numpy")._backend
    model, x, prepare = model.to("numpy"), x.to("numpy"), backend.prepare
    with pytest.MonkeyPatch.context() as patch, Idle():
        patch.setattr(backend, "prepare", lambda call: prepare(call) and (lambda *_: launched.append(call)))
        forget_all()
        result = model.eval()(x)
        (result[0] if isinstance(result, tuple) else result).sum().backward()
    forget_all()
    assert launched == []
