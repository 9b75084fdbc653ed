"""Parallelism within one process, which here is a plain call of the module: `distributed` spreads over GPUs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rushlight.nn.modules.module import Module
from rushlight.nn.parallel.distributed import _moved

__all__ = ["DataParallel", "data_parallel"]


class DataParallel(Module):
    """Runs `module` on the whole batch, where it is. Checkpoints have their keys under `module.`, as in PyTorch."""

    def __init__(self, module: Module, device_ids: object = None, output_device: object = None, dim: int = 0) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Call the module. If it is on a GPU, the tensors among the arguments are first moved there."""
        if (first := next(self.module.parameters(), None)) is not None and first.is_cuda:
            inputs, kwargs = _moved((inputs, kwargs), first.device)
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: object = None,
    output_device: object = None,
    dim: int = 0,
    module_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Call the module on `inputs`: a tuple of arguments, the only one, or None."""
    arguments = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return module(*arguments, **(module_kwargs or {}))
