"""Spectral normalisation, of Miyato and others (2018), as a hook. `parametrizations` has the newer form."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._normalising import (
    as_matrix,
    find_hook,
    output_dim,
    power_method,
    random_directions,
    singular_value,
)

__all__ = ["remove_spectral_norm", "spectral_norm"]

_Module = TypeVar("_Module", bound=Module)
_PARTS = ("orig", "u", "v")


class SpectralNorm:
    """The hook that computes a weight before each call."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """The weight over the estimate of its largest singular value, which may be improved first."""
        parts: list[Tensor] = [getattr(module, f"{self.name}_{part}") for part in _PARTS]
        weight, left, right = parts
        matrix = as_matrix(weight, self.dim)
        power_method(matrix.mH, right, left, self.eps, self.n_power_iterations * do_power_iteration)
        return weight / singular_value(matrix, left, right)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))


def spectral_norm(
    module: _Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _Module:
    """Divide a weight, which is kept as `<name>_orig`, by its largest singular value before each call."""
    if find_hook(module, SpectralNorm, name):
        raise RuntimeError(f"Cannot register two spectral_norm hooks on the same parameter {name}")
    hook, weight = SpectralNorm(name, n_power_iterations, output_dim(module, dim), eps), module.get_parameter(name)
    left, right = random_directions(as_matrix(weight, hook.dim), eps, n_power_iterations)
    module.register_parameter(f"{name}_orig", weight)
    module.register_buffer(f"{name}_u", left)
    module.register_buffer(f"{name}_v", right)
    delattr(module, name)
    setattr(module, name, weight.data)  # so that an initialiser which is applied later still reaches it
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    """Make a normalised weight a plain parameter again, with its present value."""
    if (found := find_hook(module, SpectralNorm, name)) is None:
        raise ValueError(f"spectral_norm of '{name}' not found in {module}")
    key, hook = found
    setattr(module, name, Parameter(hook.compute_weight(module, do_power_iteration=False)))
    del module._forward_pre_hooks[key]
    for part in _PARTS:
        delattr(module, f"{name}_{part}")
    return module
