"""The graph's nodes, and control over the tensors that they save."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight._autograd.graph import Node
from rushlight._autograd.mode import mode
from rushlight._base.scopes import Scope, Undo
from rushlight._tensor import Tensor

__all__ = ["Node", "increment_version", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks(Scope):
    """Inside this context a node keeps `pack_hook(tensor)` in place of a tensor, and gets it back by `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def _begin(self) -> Undo:
        return mode.assign(saving=(self.pack_hook, self.unpack_hook))


class save_on_cpu(saved_tensors_hooks):
    """Inside this context nodes keep their tensors in host memory."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda tensor: (tensor.to("cpu", copy=True), tensor.device), lambda kept: kept[0].to(kept[1]))


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell autograd that tensors were written to behind its back."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        each._storage.version += 1
