"""Pruning: a mask holds some of a parameter's elements at zero. The functions change a module in place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils.prune._hook import BasePruningMethod, PruningContainer, hook_on, mask_of, narrowed, scores_of
from rushlight.nn.utils.prune._methods import (
    CustomFromMask,
    Identity,
    L1Unstructured,
    LnStructured,
    RandomStructured,
    RandomUnstructured,
)

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "PruningContainer",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned",
    "l1_unstructured", "ln_structured", "random_structured", "random_unstructured", "remove",
]  # fmt: skip

_Module = TypeVar("_Module", bound=Module)


def identity(module: _Module, name: str) -> _Module:
    """Add a mask of ones."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: _Module, name: str, mask: Tensor) -> _Module:
    """Prune where a mask is 0."""
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: _Module, name: str, amount: float) -> _Module:
    """Prune a count or a fraction of the elements that are left, at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: _Module, name: str, amount: float, importance_scores: Tensor | None = None) -> _Module:
    """Prune the elements of least magnitude, or those whose scores have it."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _Module, name: str, amount: float, dim: int) -> _Module:
    """Prune random slices along a dimension."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> _Module:
    """Prune the slices along a dimension whose norm of order n is least."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune the elements of several parameters as if they were one."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f'Only "unstructured" PRUNING_TYPE supported, but {pruning_method} is not')
    places, given = [(module, name) for module, name in parameters], importance_scores or {}
    scores = [scores_of(getattr(*place), given.get(place)) for place in places]
    masks = [mask_of(*place).flatten() for place in places]
    mask = narrowed(pruning_method(**kwargs), cat([each.flatten() for each in scores]), cat(masks))
    for place, part, like in zip(places, mask.split(list(map(len, masks))), scores, strict=True):
        custom_from_mask(*place, part.view(like.shape))


def remove(module: _Module, name: str) -> _Module:
    """Make the zeros ordinary values of the parameter, and drop the mask."""
    if (found := hook_on(module, name)) is None:
        raise ValueError(f"Parameter '{name}' of module {module} has to be pruned before pruning can be removed")
    found[1].remove(module)
    del module._forward_pre_hooks[found[0]]
    return module


def is_pruned(module: Module) -> bool:
    """Whether a module, or one inside it, has a pruned parameter."""
    return any(isinstance(h, BasePruningMethod) for each in module.modules() for h in each._forward_pre_hooks.values())
