"""`grad`, for one gradient of the outputs or for a whole batch of them."""

from __future__ import annotations

from typing import Any

from rushlight._autograd import entry
from rushlight._autograd.entry import Seeds, Tensors
from rushlight._ops.vmap import vmap
from rushlight._tensor import Tensor


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs`, weighted by `grad_outputs`, with respect to `inputs`. No leaf's `.grad` changes.

    An input that the outputs do not depend on is an error, unless `allow_unused` makes its gradient None or
    `materialize_grads` makes it zeros. With `is_grads_batched`, the weights and the results have a dimension in front.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True")

    def pull(seeds: Seeds) -> dict[int, Tensor]:
        found = entry.grad(
            outputs, wanted, seeds, retain_graph, create_graph, allow_unused=allow_unused or materialize_grads
        )
        return {at: each for at, each in enumerate(found) if each is not None}

    wanted = entry.listed(inputs)
    if is_grads_batched:
        seeds = [grad_outputs] if grad_outputs is None or isinstance(grad_outputs, Tensor) else list(grad_outputs)
        if not all(isinstance(each, Tensor) and each.ndim for each in seeds):
            raise RuntimeError("with is_grads_batched=True, every grad_output must be a tensor with a batch dimension")
        grads = vmap(pull)(seeds)
    else:
        grads = pull(grad_outputs)
    for at, each in enumerate(wanted if materialize_grads else ()):
        if at not in grads:
            grads[at] = each.new_zeros(each._spec.shape, requires_grad=bool(create_graph))
    return tuple(map(grads.get, range(len(wanted))))
