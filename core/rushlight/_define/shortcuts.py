"""Shortcuts for functions of tensors, whose signatures also say how each tensor stands to autograd."""

from __future__ import annotations

from collections import defaultdict

from rushlight._autograd.graph import observers
from rushlight._autograd.mode import mode
from rushlight._dispatch import shortcuts
from rushlight._tensor import Tensor, modes

shortcut = shortcuts.Shortcuts("rushlight._define.rehearsing")

_standings: defaultdict[tuple[object, ...], object] = defaultdict(object)


def _standing(tensor: Tensor) -> object:
    if mode.levels or mode.saving or observers:
        return None
    grad, is_leaf, wanted = mode.grad, tensor._grad_fn is None, tensor._requires_grad
    if (base := tensor._base) is not None:
        wanted = wanted or base._requires_grad
        if base._grad_fn is not tensor._base_grad_fn or (grad and wanted and is_leaf):
            return None  # its history is out of date, or is not that of a tensor of its own
    return _standings[grad, wanted, is_leaf, tensor._sealed]


shortcuts.array_classes.add(Tensor)
shortcuts.standing.append(_standing)
shortcuts.watchers.append(modes.any_entered)
