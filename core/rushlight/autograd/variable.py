"""`Variable`, from before tensors had gradients of their own."""

from __future__ import annotations

from typing import Any

from rushlight._tensor import Tensor

__all__ = ["Variable"]


class _VariableType(type):
    def __call__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: Any = None) -> Tensor:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        return (Tensor() if data is None else data.detach()).requires_grad_(requires_grad)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_VariableType):
    """What older programs wrap their tensors in. It gives a leaf over the same memory."""
