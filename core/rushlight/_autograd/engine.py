"""Runs a graph backward: each node once, after every node that feeds it, and without recursion."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight._autograd.graph import Edge, Gradients, Hooks, HookTable, Node, sequence
from rushlight._autograd.leaves import AccumulateGrad, accumulate
from rushlight._autograd.mode import mode
from rushlight._base import layout
from rushlight._dispatch.batching import Batch, batch_of
from rushlight._dispatch.deferring import deferred
from rushlight._dispatch.flipping import flip_of
from rushlight._tensor import Tensor
from rushlight.plugin._call import Spec

inspectors: list[Callable[[Node, Gradients], None]] = []
"""What is shown each node that has run, in any thread, and the gradients that it gave."""

_compiled_until = [0]
"""A node that is older than this may have been made by a compiled function, and defers its pass."""


def compiled_call(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Make a call whose launches are deferred, as are those of a backward pass through the nodes that it makes."""
    if not mode.grad:
        return deferred(True, function, arguments, keywords)
    try:
        return deferred(False, function, arguments, keywords)
    finally:
        _compiled_until[0] = next(sequence)


def run_backward(
    roots: Iterable[tuple[Edge, Tensor]], targets: Sequence[Edge] | None, *, retain_graph: bool, create_graph: bool
) -> list[Tensor | None]:
    """Send gradients down from the roots: into every leaf's `.grad`, or else to `targets`, whose are returned."""
    outer = mode.grad, mode.targeted
    mode.grad, mode.targeted = create_graph, targets is not None
    try:
        backward = _Pass(list(roots), targets, retain_graph)
        return (
            deferred(False, backward.run, (), None)
            if _compiled_until[0] and backward.was_compiled()
            else backward.run()
        )
    finally:
        mode.grad, mode.targeted = outer


class _Pass:
    def __init__(self, roots: list[tuple[Edge, Tensor]], targets: Sequence[Edge] | None, retain_graph: bool) -> None:
        self._retain_graph = retain_graph
        self._targets = targets
        self._captured: dict[Edge, Tensor | None] = dict.fromkeys(targets or ())
        self._waiting = _count_feeders(
            (node for (node, _), _ in roots), min([node._sequence for node, _ in targets]) if targets else 0
        )
        """For each node, how many edges have still to deliver to it."""
        self._needed = None if targets is None else self._edges_towards_targets()
        self._grads: dict[Node, list[Tensor | None]] = {}
        self._ready: list[tuple[float, int, Node]] = []
        for (node, _), _ in roots:
            self._waiting[node] += 1
        self._deliver([edge for edge, _ in roots], [grad for _, grad in roots], None)

    def run(self) -> list[Tensor | None]:
        while self._ready:
            self._step(heapq.heappop(self._ready)[2])
        return [self._captured[edge] for edge in self._targets or ()]

    def was_compiled(self) -> bool:
        until = _compiled_until[0]
        return any(node._sequence < until and node._edges for node in self._waiting)

    def _edges_towards_targets(self) -> dict[Node, list[Edge | None]]:
        """The nodes that must run, each with only those of its edges that lead to a target."""
        needed: dict[Node, list[Edge | None]] = {}
        ends = {node for node, _ in self._captured}
        for node in sorted(self._waiting, key=lambda node: node._sequence):
            edges = [edge if edge and (edge[0] in ends or edge[0] in needed) else None for edge in node._edges]
            if any(edges):
                needed[node] = edges
        return needed

    def _step(self, node: Node) -> None:
        # A method of its own, so that no gradient outlives its use in a local variable.
        grads, hooks = self._grads.pop(node, None), node._hooks
        edges = node._edges if self._needed is None else self._needed.get(node)
        if grads is not None:
            if hooks is not None or (type(node) is AccumulateGrad and node.variable._backward_hooks):
                _run_tensor_hooks(node, grads)
            if self._captured:
                self._captured.update(
                    ((node, at), grad) for at, grad in enumerate(grads) if (node, at) in self._captured
                )
        if edges is None:
            return
        if grads is None:
            results: Gradients = [None] * len(edges)
        elif hooks is None:
            results = node._apply(grads, edges)
        else:
            results = _apply_with_hooks(node, hooks, grads, edges)
        for inspect in inspectors:
            inspect(node, results)
        if node._holds_tensors and not self._retain_graph:
            node._saved = None
        if edges:
            self._deliver(edges, results, node)

    def _deliver(self, edges: Sequence[Edge | None], results: Gradients, source: Node | None) -> None:
        assert len(edges) == len(results), f"{source} gave {len(results)} gradients for {len(edges)} inputs"
        waiting, at = self._waiting, -1
        for edge in edges:
            at += 1  # faster than zip or enumerate
            if edge is None:
                continue
            (node, position), grad = edge, results[at]
            if grad is not None:
                if grad._storage.owner is not None:
                    grad = _plain(grad, (node._batches or {}).get(position, ()))
                if grad._spec is not node._specs[position]:
                    grad = _conformed(grad, node._specs[position], source)
                grads = self._grads.get(node)
                if grads is None:
                    grads = self._grads[node] = [None] * len(node._specs)
                earlier = grads[position]
                grads[position] = grad if earlier is None else earlier + grad
            left = waiting[node] = waiting[node] - 1
            if not left:
                # Later nodes first, which frees memory in the reverse order of its use; but leaves at once.
                heapq.heappush(self._ready, (-node._sequence if node._edges else -math.inf, node._sequence, node))


def _count_feeders(roots: Iterable[Node], oldest: int) -> dict[Node, int]:
    """Nodes from before the oldest target cannot lead to one, so the walk stops there."""
    counts = dict.fromkeys(roots, 0)
    unvisited = list(counts)
    while unvisited:
        for edge in unvisited.pop()._edges:
            if edge is None:
                continue
            node = edge[0]
            if node in counts:
                counts[node] += 1
            elif node._sequence >= oldest:
                counts[node] = 1
                unvisited.append(node)
    return counts


def _plain(grad: Tensor, batch: Batch) -> Tensor:
    """A gradient that is no conjugate view, summed over each finished `vmap` whose samples all used its tensor."""
    for level in batch_of(grad._storage):
        if not (level.is_open or level in batch):
            grad = grad._unbatched(level, 0).sum(0)
    return grad.clone() if flip_of(grad._storage) else grad


def _conformed(grad: Tensor, spec: Spec, source: Node | None) -> Tensor:
    """A gradient in the shape, dtype and device of its tensor, which the op may have broadcast or converted."""
    given = grad._spec
    if given.shape != spec.shape:
        if not layout.broadcasts_to(spec.shape, given.shape):
            raise RuntimeError(
                f"Function {source and source.name()} returned an invalid gradient - got {list(given.shape)} but "
                f"expected shape compatible with {list(spec.shape)}"
            )
        grad = grad.sum_to_size(spec.shape)
    if given.dtype is spec.dtype and given.device is spec.device:
        return grad
    return grad._converted(spec.dtype, spec.device)


def _run_tensor_hooks(node: Node, grads: list[Tensor | None]) -> None:
    tables = node._hooks.tensors if node._hooks else {}
    if isinstance(node, AccumulateGrad) and node.variable._backward_hooks:
        tables = {0: node.variable._backward_hooks}
    for position, table in tables.items():
        for hook in list(table.values()) if grads[position] is not None else ():
            grads[position] = _replaced(grads[position], hook(grads[position]))
    for position, reference in node._hooks.retained.items() if node._hooks else ():
        if (tensor := reference()) is not None and grads[position] is not None:
            accumulate(tensor, [grads[position]])


def _apply_with_hooks(node: Node, hooks: Hooks, grads: Gradients, edges: Sequence[Edge | None]) -> Gradients:
    try:
        given = _run_node_hooks(hooks.before, tuple(grads))
        results = node._apply(list(given), edges) if any(grad is not None for grad in given) else [None] * len(edges)
        if hooks.after:
            pairs = zip(results, edges, strict=True)
            results = [
                grad if grad is None or edge is None else _conformed(grad, edge[0]._specs[edge[1]], node)
                for grad, edge in pairs
            ]
        return _run_node_hooks(hooks.after, tuple(results), given)
    except Exception as error:
        if hooks.origin:
            error.add_note(hooks.origin)
        raise


def _run_node_hooks(table: HookTable, grads: tuple[Tensor | None, ...], *others: Any) -> tuple[Tensor | None, ...]:
    for hook in list(table.values()):
        if (returned := hook(grads, *others)) is not None:
            if len(returned) != len(grads):
                raise RuntimeError(f"a hook has returned {len(returned)} gradients, but was given {len(grads)}")
            grads = tuple(new if new is None else _replaced(old, new) for old, new in zip(grads, returned, strict=True))
    return grads


def _replaced(old: Tensor | None, new: object) -> Tensor | None:
    """What a hook's return value makes of a gradient."""
    if new is None:
        return old
    if not isinstance(new, Tensor):
        raise TypeError(f"a hook must return a Tensor or None, but returned {type(new).__name__}")
    for field in ("shape", "dtype", "device") if old is not None else ():
        if (before := getattr(old, field)) != (after := getattr(new, field)):
            raise RuntimeError(f"a hook has changed the {field} of a gradient from {before} to {after}")
    return new
