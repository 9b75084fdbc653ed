"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeGuard, cast

from rushlight._define.arguments import Ints
from rushlight._dispatch.array import wrap
from rushlight._dispatch.shortcuts import array_classes
from rushlight._ops.creation.allocation import empty
from rushlight._ops.pickling import attributes
from rushlight._tensor import Tensor
from rushlight._tensor.attributes import all_fields
from rushlight._tensor.modes import audience, not_overriding

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"]


class _Marked(type):
    """A tensor of another class counts as an instance of the first class of this type if it has that class's mark."""

    def __instancecheck__(cls, instance: object) -> bool:
        if super().__instancecheck__(instance):
            return True
        return isinstance(instance, Tensor) and vars(cls).get("_mark") in all_fields(instance)


def _data(data: object, kind: str) -> Tensor:
    if not isinstance(data, Tensor | None):
        raise TypeError(f"the data of a {kind} must be Tensor, not {type(data).__name__}")
    return Tensor() if data is None else data


class Parameter(Tensor, metaclass=_Marked):
    """A leaf over the memory of `data`, which a module lists among its `parameters()`. Ops on it give plain tensors."""

    __torch_function__ = staticmethod(not_overriding)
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

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"


class Buffer(Tensor, metaclass=_Marked):
    """A tensor that a module moves and, if it is `persistent`, saves, but does not train."""

    __torch_function__ = staticmethod(not_overriding)
    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = _data(data, "Buffer")
        self = data.detach().requires_grad_(data.requires_grad)
        vars(self).update(persistent=persistent, _is_buffer=True)
        return cast("Self", self)


_ADVICE = "Call its module once, to give it a shape."
_ALLOWED_WITHOUT_A_SHAPE = frozenset(
    """__get__ __hash__ bfloat16 char copy_ cpu cuda double float get_device half int is_complex is_floating_point long
    requires_grad_ short size to type""".split()
)

if TYPE_CHECKING:
    _Mixin = Tensor
else:
    _Mixin = object


class UninitializedTensorMixin(_Mixin):
    """Of a tensor without a shape yet. It can be moved, converted and given to an optimiser, but not used."""

    __slots__ = ()

    cls_to_become: ClassVar[type[Tensor]]

    def __init_subclass__(cls) -> None:
        """Ops look at their arguments' classes only while there are instances: see `_guard`."""

    def _guard(self) -> None:
        if id(self) not in audience:
            audience.append(id(self))
            weakref.finalize(self, _unguard, id(self))

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func.__name__ not in _ALLOWED_WITHOUT_A_SHAPE:
            _refuse(func.__name__)
        return not_overriding(func, types, args, kwargs)

    def __len__(self) -> NoReturn:
        _refuse("len")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        _refuse("numpy")

    @property
    def shape(self) -> NoReturn:
        """There is none."""
        raise RuntimeError(f"Can't access the shape of an uninitialized parameter or buffer. {_ADVICE}")

    def share_memory_(self) -> NoReturn:
        """There is no memory to share."""
        raise RuntimeError(f"Can't share memory on an uninitialized parameter or buffer. {_ADVICE}")

    def materialize(self, shape: Ints, device: Any = None, dtype: Any = None) -> None:
        """Become a `cls_to_become` of a shape, with uninitialised values."""
        self.data = empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]
        _unguard(id(self))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), attributes(self) or None

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        make, arguments, _ = self.__reduce_ex__(None)
        twin: Self = make(*arguments)
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(attributes(self), memo))
        return twin

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<{type(self).__name__}>"


def _refuse(call: str) -> NoReturn:
    raise ValueError(f"Attempted to use an uninitialized parameter or buffer in {call}(). {_ADVICE}")


def _unguard(identity: int) -> None:
    with contextlib.suppress(ValueError):
        audience.remove(identity)


def is_lazy(param: Any) -> TypeGuard[UninitializedTensorMixin]:
    """Whether something is a parameter or buffer without a shape yet."""
    return isinstance(param, UninitializedTensorMixin)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter without a shape yet."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        self = super().__new__(cls, empty(0, device=device, dtype=dtype), requires_grad)
        self._guard()
        return self


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer without a shape yet."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Self:
        data = empty(0, device=device, dtype=dtype)
        self = wrap(cls, data._storage, data._spec)
        self.requires_grad = requires_grad
        vars(self).update(persistent=persistent, _is_buffer=True)
        self._guard()
        return self


array_classes.add(Parameter)
