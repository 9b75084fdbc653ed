"""What other libraries' optimisers borrow from the inside of PyTorch's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import rushlight as torch

__all__ = """_default_to_fused_or_foreach _get_capturable_supported_devices _get_scalar_dtype _get_value
_stack_if_compiling _use_grad_for_differentiable _view_as_real""".split()


def _default_to_fused_or_foreach(params: object, differentiable: bool, use_fused: bool = False) -> tuple[bool, bool]:
    """Neither: a `_foreach` op is a loop here."""
    return False, False


def _get_capturable_supported_devices(supports_xla: bool = True) -> list[str]:
    return ["cuda"]


def _get_scalar_dtype(is_fused: bool | None = None) -> torch.dtype:
    return torch.float64 if not is_fused and torch.get_default_dtype() is torch.float64 else torch.float32


def _get_value(x: Any) -> Any:
    return x.item() if isinstance(x, torch.Tensor) else x


def _stack_if_compiling(x: Any) -> Any:
    return x


def _use_grad_for_differentiable(func: Callable[..., Any]) -> Callable[..., Any]:
    """A `step` that is recorded only if its optimiser is `differentiable`."""

    @functools.wraps(func)
    def step(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with torch.set_grad_enabled(self.defaults["differentiable"]):
            return func(self, *arguments, **keywords)

    return step


def _view_as_real(params: list[torch.Tensor], *state_and_grads: list[torch.Tensor]) -> None:
    """Replace the complex parameters, and what the other lists have at their places, by real views."""
    places: Sequence[int] = [at for at, each in enumerate(params) if each.is_complex()]
    for tensors in (params, *state_and_grads):
        for at in places:
            tensors[at] = torch.view_as_real(tensors[at])
