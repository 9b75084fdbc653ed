"""The ways into and out of a level of `vmap`, each of which is the other's gradient."""

from __future__ import annotations

from rushlight._define import Derivative, method
from rushlight._dispatch.batching import Batch, Level, batch_of, entered, left
from rushlight._tensor import Tensor


def enter(input: Tensor, level: Level, dim: int) -> Tensor:
    """The tensor as a batch of its slices along a dimension, over the same memory."""
    return _ENTER.record(entered(Tensor, input, level, dim), input, level, dim)


@method(name="_unbatched")
def leave(input: Tensor, level: Level, dim: int) -> Tensor:
    """The samples of a level side by side along a new dimension, over the same memory."""
    return _LEAVE.record(left(Tensor, input, level, dim), input, level, dim)


def pooled(batch: Batch, grad: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """Two tensors with a leading dimension for each finished `vmap` whose samples all shared a weight of some `batch`.

    A rule that sums over leading dimensions then never holds a gradient of that weight for each sample.
    """
    for level in batch_of(grad._storage) if grad._storage.owner else ():
        if not (level.is_open or level in batch):
            grad, other = leave(grad, level, 0), leave(other, level, 0)
    return grad, other


_ENTER = Derivative("BatchBackward0", enter, kind="linear", input=lambda grad, level, dim: leave(grad, level, dim))
_LEAVE = Derivative("UnbatchBackward0", leave, kind="linear", input=lambda grad, level, dim: enter(grad, level, dim))
