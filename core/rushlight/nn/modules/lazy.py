"""Layers that take their sizes from their first input, or from a checkpoint."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._autograd.mode import no_grad
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedParameter

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` with the first call's arguments, and then turns into `cls_to_become`, if given."""

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_infer_parameters, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialise and fill the parameters that have no shape yet."""
        raise NotImplementedError(f"initialize_parameters is not implemented for {type(self).__name__}")

    def _shapeless(self) -> dict[str, UninitializedParameter]:
        return {name: each for name, each in self._parameters.items() if isinstance(each, UninitializedParameter)}

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters has no shape yet."""
        return bool(self._shapeless())

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update((prefix + name, each) for name, each in self._shapeless().items())

    def _load_tensor(self, name: str, key: str, tensor: Tensor, value: object, assign: bool) -> str | None:
        if isinstance(tensor, UninitializedParameter) and isinstance(value, Tensor):
            if isinstance(value, UninitializedParameter):
                return None
            tensor.materialize(value.shape)
        return super()._load_tensor(name, key, tensor, value, assign)


@no_grad()
def _infer_parameters(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"module {module._get_name()} has not been fully initialized")
    module._initialize_hook.remove()
    del module._initialize_hook
    module.__class__ = module.cls_to_become or type(module)  # type: ignore[assignment]
