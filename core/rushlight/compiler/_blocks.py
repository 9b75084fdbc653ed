"""Records a `with` block. Its effects are undone, and each replay fills the tensors that it made."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rushlight._dispatch.array import Array, Input, Storage, clock, wrap
from rushlight._dispatch.deferring import deferred
from rushlight._dispatch.interpreters import Interpreter, Purpose, T
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import run, write
from rushlight._dispatch.tape import Window
from rushlight._ops.memory.storages import flat_tensor
from rushlight._tensor import Tensor
from rushlight.compiler._recording import Place, Recording
from rushlight.compiler._replaying import program_of
from rushlight.random import fork_rng


class _Originals(Interpreter):
    """Keeps a copy of each older storage that is written to."""

    def __init__(self) -> None:
        clock[0] += 1
        self._started, self._copies = clock[0], dict[Storage, Array]()

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        for each in outputs:
            self._save(each._storage.root)
        plan.launch(outputs, inputs)

    def access(self, purpose: Purpose, array: Array, proceed: Callable[[Array], T]) -> T:
        if purpose == "upload":
            self._save(array._storage.root)
        return super().access(purpose, array, proceed)

    def restore(self) -> None:
        for storage, copy in self._copies.items():
            write("copy", flat_tensor(storage, storage.spec.dtype), copy)

    def _save(self, storage: Storage) -> None:
        if storage.born < self._started and storage not in self._copies:
            self._copies[storage] = run(Array, "copy", flat_tensor(storage, storage.spec.dtype))


@contextmanager
def recorded_block(receive: Callable[[Callable[[], None]], None]) -> Iterator[None]:
    """At its end, `receive` gets what replays it."""
    originals, recording = _Originals(), Recording(None, (), apart=False)
    recording.is_rehearsal = True
    try:
        with fork_rng(), originals, recording.session(()):
            yield
    finally:
        originals.restore()
    if fault := recording.freezer.refusal or recording.freezer.obstacle:
        raise RuntimeError(f"operation not permitted when stream is capturing: {fault}")
    made = [(weakref.ref(storage), buffer) for storage, buffer in recording.freezer.survivors()]
    recording.return_places([Place(Window(buffer, 0), buffer.spec) for _, buffer in made])
    program, guards = program_of(recording, [], graphs=True), recording.guards

    def fill() -> None:
        if not guards.have_gradients() or (results := program()) is NotImplemented:
            raise RuntimeError("the graph cannot be replayed: a gradient that it uses is gone, or a check has failed")
        for (reference, _), result in zip(made, results, strict=True):
            if storage := reference():
                write("copy", wrap(Tensor, storage, result._spec), result)

    receive(lambda: deferred(False, fill, (), None))
