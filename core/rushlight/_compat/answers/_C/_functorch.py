"""What libraries ask before they read a value, which they cannot do of a batch inside `vmap`."""

from __future__ import annotations

from rushlight._dispatch.batching import Level, batch_of
from rushlight._dispatch.interpreters import thread
from rushlight._tensor import Tensor

__all__ = """get_interpreter_stack is_batchedtensor is_functorch_wrapped_tensor maybe_current_level
peek_interpreter_stack""".split()


def is_batchedtensor(tensor: Tensor) -> bool:
    return bool(batch_of(tensor._storage))


is_functorch_wrapped_tensor = is_batchedtensor  # the other transforms work on plain tensors


def get_interpreter_stack() -> list[Level] | None:
    return [each for each in thread.entries if isinstance(each, Level)] or None


def peek_interpreter_stack() -> Level | None:
    return levels[-1] if (levels := get_interpreter_stack()) else None


def maybe_current_level() -> int | None:
    return len(get_interpreter_stack() or ()) or None
