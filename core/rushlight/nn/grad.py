"""The gradients of a convolution, for functions that write their own backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd.entry import grad
from rushlight._autograd.mode import enable_grad, is_grad_enabled
from rushlight._tensor import Tensor
from rushlight.nn import functional as F

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]

_Sizes = int | Sequence[int]


def _transposed(linear: Callable[[Tensor], Tensor], shape: Sequence[int], grad_output: Tensor) -> Tensor:
    """The gradient of a linear function, which is the same at every point."""
    is_recorded = is_grad_enabled()
    with enable_grad():
        point = grad_output.detach().new_zeros(tuple(shape)).requires_grad_()
        result = linear(point)
    found: Any = grad(result, point, grad_output, create_graph=is_recorded)[0]
    return found  # type: ignore[no-any-return]


def _gradients_of(convolve: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_input(
        input_size: Sequence[int], weight: Tensor, grad_output: Tensor,
        stride: _Sizes = 1, padding: _Sizes = 0, dilation: _Sizes = 1, groups: int = 1,
    ) -> Tensor:  # fmt: skip
        """The gradient with respect to an input of a size."""
        settings = None, stride, padding, dilation, groups
        return _transposed(lambda input: convolve(input, weight, *settings), input_size, grad_output)

    def of_weight(
        input: Tensor, weight_size: Sequence[int], grad_output: Tensor,
        stride: _Sizes = 1, padding: _Sizes = 0, dilation: _Sizes = 1, groups: int = 1,
    ) -> Tensor:  # fmt: skip
        """The gradient with respect to a weight of a size."""
        settings = None, stride, padding, dilation, groups
        return _transposed(lambda weight: convolve(input, weight, *settings), weight_size, grad_output)

    for each in of_input, of_weight:
        each.__name__ = each.__qualname__ = convolve.__name__ + each.__name__.removeprefix("of")
    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients_of(F.conv1d)
conv2d_input, conv2d_weight = _gradients_of(F.conv2d)
conv3d_input, conv3d_weight = _gradients_of(F.conv3d)
