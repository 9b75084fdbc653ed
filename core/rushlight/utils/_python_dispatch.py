"""`__torch_dispatch__` speaks of PyTorch's inner operators, which rushlight does not have. So using it raises."""

from __future__ import annotations

from typing import NoReturn

from rushlight._tensor import Tensor


class TorchDispatchMode:
    """It can be subclassed, but not entered."""

    def __init__(self, _dispatch_key: object = None) -> None:
        return

    def __enter__(self) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} needs __torch_dispatch__, which is not supported by rushlight. A "
            "torch.overrides.TorchFunctionMode sees every public call, and torch.profiler every kernel."
        )

    def __exit__(self, *_: object) -> None:
        return


def is_traceable_wrapper_subclass(t: object) -> bool:
    """Whether a value is a tensor of a subclass that can name the tensors inside it."""
    return isinstance(t, Tensor) and hasattr(t, "__tensor_flatten__") and hasattr(t, "__tensor_unflatten__")


def is_in_torch_dispatch_mode(include_infra_modes: bool = True) -> bool:
    """False, as none can be entered."""
    return False


def _get_current_dispatch_mode() -> None:
    return


def _get_current_dispatch_mode_stack() -> list[TorchDispatchMode]:
    return []
