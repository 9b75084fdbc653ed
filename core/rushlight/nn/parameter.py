"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any, NoReturn, Self, cast

from rushlight._define.arguments import Ints
from rushlight._dispatch.array import wrap
from rushlight._ops.creation.allocation import empty
from rushlight._ops.pickling import attributes
from rushlight._tensor import Tensor
from rushlight._tensor.modes import not_overriding

__all__ = ["Buffer", "Parameter", "UninitializedParameter"]


class _Marked(type):
    """A tensor of another class counts as an instance of the first class of this type if it has that class's mark."""

    def __instancecheck__(cls, instance: object) -> bool:
        if super().__instancecheck__(instance):
            return True
        return isinstance(instance, Tensor) and vars(cls).get("_mark") in vars(instance)


def _data(data: object, kind: str) -> Tensor:
    if not isinstance(data, Tensor | None):
        raise TypeError(f"the data of a {kind} must be Tensor, not {type(data).__name__}")
    return Tensor() if data is None else data


class Parameter(Tensor, metaclass=_Marked):
    """A leaf over the memory of `data`, which a module lists among its `parameters()`. Ops on it give plain tensors."""

    __torch_function__ = staticmethod(not_overriding)  # type: ignore[assignment]
    _mark = "_is_param"

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        data = _data(data, "Parameter")
        keeps_class = cls is Parameter and type(data) not in (Tensor, Parameter)
        self = cast("Self", data.detach()) if keeps_class else wrap(cls, data._storage, data._spec, data._offset)
        self.requires_grad = requires_grad
        if keeps_class:
            vars(self)[cls._mark] = True
        return self

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        # Unlike that of a tensor, the copy has memory of its own and no gradient.
        data = self.detach().clone()
        twin = memo[id(self)] = wrap(type(self), data._storage, data._spec)
        twin.requires_grad = self.requires_grad
        vars(twin).update(copy.deepcopy(attributes(self), memo))
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class UninitializedParameter(Parameter):
    """A parameter without a shape yet. It can be moved, converted and given to an optimiser, but not used."""

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return super().__new__(cls, empty(0, device=device, dtype=dtype), requires_grad)

    def materialize(self, shape: Ints, device: Any = None, dtype: Any = None) -> None:
        """Become a Parameter of a shape, with uninitialised values."""
        self.data = empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = Parameter  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def _refuse(self, *_: object) -> NoReturn:
        raise ValueError("Attempted to use an uninitialized parameter. Call its module once, to give it a shape.")

    numel = size = _refuse  # type: ignore[assignment]
    shape = property(_refuse)

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class Buffer(Tensor, metaclass=_Marked):
    """A tensor that a module moves and, if it is `persistent`, saves, but does not train."""

    __torch_function__ = staticmethod(not_overriding)  # type: ignore[assignment]
    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = _data(data, "Buffer")
        self = data.detach().requires_grad_(data.requires_grad)
        vars(self).update(persistent=persistent, _is_buffer=True)
        return cast("Self", self)
