"""Gradients of a fused op that can be differentiated again, from the same op written in plain ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd.engine import run_backward
from rushlight._autograd.graph import Edge, Gradients
from rushlight._autograd.recording import edge, record_along
from rushlight._tensor import Tensor


def recomputed_gradients(
    formula: Callable[..., Sequence[Tensor]], inputs: Sequence[Any], needed: Sequence[object], grads: Gradients
) -> Gradients:
    """Those of the needed inputs of `formula(*inputs)`, from those of its results. Grad mode must be on."""
    # Each input has a stand-in that is joined to it only afterwards. So the inner pass tells apart inputs that are
    # equal or depend on each other, and does not walk their history.
    links: dict[int, list[Edge | None]] = {at: [None] for at, each in enumerate(inputs) if edge(each)}
    stand_ins = [
        record_along("AliasBackward0", each.detach(), links[at], lambda grad, _: (grad,), ()) if at in links else each
        for at, each in enumerate(inputs)
    ]
    targets = {at: target for at in links if needed[at] and (target := edge(stand_ins[at]))}
    pairs = zip(map(edge, formula(*stand_ins)), grads, strict=True)
    roots = [(root, grad) for root, grad in pairs if root and grad is not None]
    found = run_backward(roots, list(targets.values()), retain_graph=True, create_graph=True)
    for at, link in links.items():
        link[0] = edge(inputs[at])
    return list(map(dict(zip(targets, found, strict=True)).get, range(len(inputs))))
