"""Layers that normalise each member of a batch by itself, and so keep no statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._define.arguments import Ints, as_ints
from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules._settings import has_bias, printed, settings
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _Rescaling(Module):
    """A layer that ends by multiplying by a weight and adding a bias, if it has them."""

    weight: Parameter | None
    bias: Parameter | None

    def _allocate(self, shape: Ints, device: Any, dtype: Any, **wanted: bool) -> None:
        for name, present in wanted.items():
            self.register_parameter(name, Parameter(empty(shape, device=device, dtype=dtype)) if present else None)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        for name, fill in ("weight", init.ones_), ("bias", init.zeros_):
            if (parameter := getattr(self, name, None)) is not None:
                fill(parameter)


class LayerNorm(_Rescaling):
    """Brings the last dimensions to mean 0 and variance 1, and then scales and shifts each of their elements."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = as_ints(normalized_shape), eps, elementwise_affine
        self._allocate(
            self.normalized_shape, device, dtype, weight=elementwise_affine, bias=elementwise_affine and bias
        )
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    extra_repr = printed("{normalized_shape}", "eps", "elementwise_affine", has_bias)


class RMSNorm(_Rescaling):
    """Divides the last dimensions by their root mean square, and then scales each of their elements."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = as_ints(normalized_shape), eps, elementwise_affine
        self._allocate(self.normalized_shape, device, dtype, weight=elementwise_affine)
        self.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    extra_repr = printed("{normalized_shape}", "eps", "elementwise_affine")


class GroupNorm(_Rescaling):
    """Brings each group of channels to mean 0 and variance 1, and then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(f"num_channels ({num_channels}) must be divisible by num_groups ({num_groups})")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._allocate(num_channels, device, dtype, weight=affine, bias=affine and bias)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    extra_repr = printed("{num_groups}", "{num_channels}", "eps", "affine", has_bias)


@settings
class LocalResponseNorm(Module):
    """Divides by `(k + alpha * m) ** beta`, where m is the mean square over a window of `size` channels."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    extra_repr = printed("{size}", "alpha", "beta", "k")
