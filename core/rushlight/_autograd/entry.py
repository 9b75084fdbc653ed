"""The two ways into the engine: `backward`, which fills `.grad`, and `grad`, which returns the gradients."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from rushlight._autograd.engine import run_backward
from rushlight._autograd.graph import Edge
from rushlight._autograd.leaves import AccumulateGrad
from rushlight._autograd.mode import mode, set_grad_enabled
from rushlight._autograd.recording import edge, requires_grad
from rushlight._tensor import Tensor

Tensors = Tensor | Iterable[Tensor]
Seeds = Tensor | Iterable[Tensor | None] | None


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` with respect to the leaves, or to `inputs`, to their `.grad`.

    `grad_tensors` weights each of the tensors; a single number needs no weight.
    """
    roots, keep = _roots(tensors, grad_tensors), create_graph if retain_graph is None else retain_graph
    if mode.after_backward is not None:
        _fill_grads(roots, inputs, keep, create_graph)
        return
    mode.after_backward = []
    try:
        _fill_grads(roots, inputs, keep, create_graph)
        for callback in mode.after_backward:
            callback()
    finally:
        mode.after_backward = None


def _fill_grads(roots: list[tuple[Edge, Tensor]], inputs: Tensors | None, keep: bool, create_graph: bool) -> None:
    if inputs is None:
        run_backward(roots, None, retain_graph=keep, create_graph=create_graph)
        return
    wanted = list({id(each): each for each in listed(inputs)}.values())
    targets = _targets(wanted)
    for tensor in wanted:
        tensor.retain_grad()
    grads = run_backward(roots, targets, retain_graph=keep, create_graph=create_graph)
    with set_grad_enabled(bool(create_graph)):
        for (node, _), gradient in zip(targets, grads, strict=True):
            if gradient is not None and isinstance(node, AccumulateGrad):
                node._apply([gradient], ())  # which also calls the leaf's hooks


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
) -> list[Tensor | None]:
    """The gradients of `outputs` with respect to `inputs`, with None for one that is unused if that is allowed."""
    roots, keep = _roots(outputs, grad_outputs), create_graph if retain_graph is None else retain_graph
    grads = run_backward(roots, _targets(listed(inputs)), retain_graph=keep, create_graph=create_graph)
    for position, each in enumerate(grads):
        if each is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "With allow_unused=True its gradient is None."
            )
    return grads


def listed(tensors: Tensors) -> list[Tensor]:
    """One tensor or several, as a list."""
    found = (
        [tensors]
        if isinstance(tensors, Tensor)
        else list(tensors.values() if isinstance(tensors, Mapping) else tensors)
    )
    for each in found:
        if not isinstance(each, Tensor):
            raise TypeError(f"expected a Tensor or a sequence of Tensors, but found {type(each).__name__}")
    return found


def _targets(inputs: list[Tensor]) -> list[Edge]:
    if not inputs:
        raise RuntimeError("the `inputs` to differentiate with respect to cannot be empty")
    edges = [each for each in map(edge, inputs) if each]
    if len(edges) < len(inputs):
        raise RuntimeError("One of the differentiated Tensors does not require grad")
    return edges


def _roots(tensors: Tensors, seeds: Seeds) -> list[tuple[Edge, Tensor]]:
    outputs = listed(tensors)
    given = [None] * len(outputs) if seeds is None else [seeds] if isinstance(seeds, Tensor) else list(seeds)
    if len(given) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(given)} gradients")
    roots = []
    for position, (output, seed) in enumerate(zip(outputs, given, strict=True)):
        if not requires_grad(output) or (root := edge(output)) is None:
            raise RuntimeError(f"element {position} of tensors does not require grad and does not have a grad_fn")
        roots.append((root, _seed(output, seed, position)))
    return roots


def _seed(output: Tensor, seed: object, position: int) -> Tensor:
    spec = output._spec
    if seed is None:
        if spec.numel != 1 or spec.dtype.is_complex:
            raise RuntimeError(
                f"grad can be implicitly created only for {'real ' * spec.dtype.is_complex}scalar outputs, but "
                f"this one is {spec.dtype} of shape {list(spec.shape)}"
            )
        return output.new_ones(spec.shape)
    if not isinstance(seed, Tensor):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(seed).__name__}")
    if seed._spec.shape != spec.shape:
        raise RuntimeError(
            f"Mismatch in shape: grad_output[{position}] has a shape of {seed.shape} and output[{position}] has a "
            f"shape of {output.shape}."
        )
    if seed._spec.dtype.is_complex != spec.dtype.is_complex:
        raise RuntimeError(f"Mismatch in dtype: grad_output[{position}] is {seed.dtype}, and its output {spec.dtype}")
    return seed
