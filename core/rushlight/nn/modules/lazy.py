"""Layers that take their sizes from their first input, or from a checkpoint."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._autograd.mode import no_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedTensorMixin, is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` with the first call's arguments, and then turns into `cls_to_become`, if given."""

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_forward_pre_hook(_on_first_call, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialise and fill the parameters and buffers that have no shape yet."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def _shapeless(self) -> dict[str, UninitializedTensorMixin]:
        return {name: each for name, each in {**self._parameters, **self._buffers}.items() if is_lazy(each)}

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers has no shape yet."""
        return bool(self._shapeless())

    _infer_parameters = _lazy_load_hook = None  # PyTorch's pickles take their hooks from these, which are then replaced

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if handle := vars(self).pop("_initialize_hook", None):  # from PyTorch, or from the first release
            self._forward_pre_hooks[handle.id] = _on_first_call
        if handle := vars(self).pop("_load_hook", None):
            handle.remove()
        # The first release pickled its tensors in a way that does not construct them.
        for tensor in self._shapeless().values():
            tensor._guard()


def _on_first_call(layer: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A call that fails leaves the layer lazy, so that the next one tries again."""
    with no_grad():
        layer.initialize_parameters(*args, **kwargs)
    if left := layer._shapeless():
        raise RuntimeError(f"{type(layer).__name__}.initialize_parameters gave no shape to {', '.join(left)}")
    for key in [key for key, hook in layer._forward_pre_hooks.items() if hook is _on_first_call]:
        del layer._forward_pre_hooks[key], layer._forward_pre_hooks_with_kwargs[key]
    if layer.cls_to_become is not None:
        layer.__class__ = layer.cls_to_become  # type: ignore[assignment]


_infer_parameters = _on_first_call  # its name in the first release's pickles
