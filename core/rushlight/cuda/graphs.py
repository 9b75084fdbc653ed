"""Graphs of a GPU's work: a block is recorded as `capture` records a function, and replayed on the same tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from rushlight._base import purity
from rushlight._runtime.gpus import gpu

__all__ = ["CUDAGraph", "graph", "graph_pool_handle", "is_current_stream_capturing", "make_graphed_callables"]

_Callables = TypeVar("_Callables")

_pools = itertools.count(1)


class CUDAGraph:
    """What was done between `capture_begin` and `capture_end`, which has no effect until it is replayed."""

    __module__ = "rushlight.cuda"

    def __init__(self, keep_graph: bool = False) -> None:
        gpu()
        self._pool, self._capture = graph_pool_handle(), ExitStack()
        self._replay: Callable[[], None] | None = None

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global", **options: Any) -> None:
        """Start to record what this thread does."""
        from rushlight.compiler._blocks import recorded_block

        if self._replay or is_current_stream_capturing():
            raise RuntimeError("This CUDAGraph instance already owns a captured graph, or a capture is under way")
        self._capture.enter_context(recorded_block(lambda replay: setattr(self, "_replay", replay)))

    def capture_end(self) -> None:
        """Stop, and undo the effects. It raises if any values were read to the host."""
        self._capture.close()

    def replay(self) -> None:
        """Do the same again, with the values that the tensors have now. Those that it made get the new results."""
        if self._replay is None:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        self._replay()

    def instantiate(self) -> None:
        """Return at once: the first replay does that."""

    def reset(self) -> None:
        """Drop the graph and its memory."""
        self._replay = None

    def pool(self) -> tuple[int, int]:
        """A token for its memory. Graphs share none here, whatever tokens they are given."""
        return self._pool


@contextmanager
def graph(
    cuda_graph: CUDAGraph, pool: object = None, stream: object = None, *more: Any, **options: Any
) -> Iterator[None]:
    """Record a `with` block."""
    cuda_graph.capture_begin()
    with cuda_graph._capture:
        yield


def graph_pool_handle() -> tuple[int, int]:
    """A new token for `pool`."""
    return 0, next(_pools)


def is_current_stream_capturing() -> bool:
    """Whether this thread is recording a `CUDAGraph`."""
    return purity.state.capture is not None and purity.state.capture.is_rehearsal


def make_graphed_callables(callables: _Callables, sample_args: object, *options: Any, **more: Any) -> _Callables:
    """The modules or functions, compiled. They are no graphs, and so need not keep to the shapes of the samples."""
    from rushlight.compiler import compile
    from rushlight.nn import Module

    def compiled(each: Any) -> Any:
        if not isinstance(each, Module):
            return compile(each)
        each.compile()
        return each

    return tuple(map(compiled, callables)) if isinstance(callables, tuple) else compiled(callables)  # type: ignore[return-value]
