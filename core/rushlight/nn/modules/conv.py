"""Convolution layers in one to three dimensions, transposed or not."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from rushlight._base.layout import Shape
from rushlight._define.arguments import Ints
from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional._convolution import same_padding, transposed_size
from rushlight.nn.functional._sliding import require_spatial
from rushlight.nn.modules._fan_in import draw_for_fan_in
from rushlight.nn.modules._settings import printed
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import _ntuple
from rushlight.nn.parameter import Parameter, UninitializedParameter

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
_DIRECT = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
_TRANSPOSED = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}


class _ConvNd(Module):
    """The settings, which have a value for each axis, and the parameters."""

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Shape,
        stride: Shape,
        padding: Shape | str,
        dilation: Shape,
        transposed: bool,
        output_padding: Shape,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if groups <= 0:
            raise ValueError(f"groups must be a positive integer, but got {groups}")
        for name, channels in (("in_channels", in_channels), ("out_channels", out_channels)):
            if channels % groups:
                raise ValueError(f"{name} must be divisible by groups, but got {channels} and {groups}")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got padding_mode={padding_mode!r}")
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.transposed, self.output_padding = transposed, output_padding
        self.groups, self.padding_mode = groups, padding_mode
        self._reversed_padding_repeated_twice = tuple(width for pair in reversed(self._margins()) for width in pair)
        self.weight = Parameter(empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(empty(out_channels, device=device, dtype=dtype)) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> Shape:
        outer, inner = (
            (self.in_channels, self.out_channels) if self.transposed else (self.out_channels, self.in_channels)
        )
        return outer, inner // self.groups, *self.kernel_size

    def _margins(self) -> list[tuple[int, int]]:
        if not isinstance(self.padding, str):
            return [(width, width) for width in self.padding]
        if self.padding == "valid":
            return [(0, 0)] * len(self.kernel_size)
        if self.padding != "same":
            raise ValueError(f"Invalid padding string {self.padding!r}, should be 'same' or 'valid'")
        if any(step != 1 for step in self.stride):
            raise ValueError(f"padding='same' is not supported for strided convolutions, but stride is {self.stride}")
        return same_padding(self.kernel_size, self.dilation)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(fan-in) of zero."""
        if fan_in := math.prod(self.weight.shape[1:]):  # without inputs it takes nothing from the random stream
            draw_for_fan_in(fan_in, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        geometry = printed(
            "{in_channels}, {out_channels}",
            "kernel_size",
            "stride",
            padding=zeros,
            dilation=ones,
            output_padding=zeros,
            groups=1,
        )
        return printed(geometry, lambda layer: "bias=False" if layer.bias is None else "", padding_mode="zeros")(self)


class _Conv(_ConvNd):
    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        each = _ntuple(self._rank)
        margins = padding if isinstance(padding, str) else each(padding)
        geometry = each(kernel_size), each(stride), margins, each(dilation), False, each(0)
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Ints | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return _DIRECT[self._rank](input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Learned filters, slid along [batch, channels, length]."""

    _rank = 1


class Conv2d(_Conv):
    """Learned filters, slid over [batch, channels, height, width]."""

    _rank = 2


class Conv3d(_Conv):
    """Learned filters, slid through [batch, channels, depth, height, width]."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):
    _rank: ClassVar[int]
    padding: Shape

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f'Only "zeros" padding mode is supported for {type(self).__name__}, not {padding_mode!r}')
        each = _ntuple(self._rank)
        geometry = each(kernel_size), each(stride), each(padding), each(dilation), True, each(output_padding)
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def _padding_for(self, input: Tensor, output_size: Sequence[int]) -> Shape:
        """The output padding that gives a size."""
        rank = self._rank
        if len(output_size) not in (rank, input.ndim):
            raise ValueError(
                f"ConvTranspose{rank}D: for {input.ndim}D input, output_size must have {rank} or {input.ndim} "
                f"elements (got {len(output_size)})"
            )
        least = list(
            map(transposed_size, input.shape[-rank:], self.kernel_size, self.stride, self.padding, self.dilation)
        )
        extra = tuple(wanted - size for wanted, size in zip(output_size[-rank:], least, strict=True))
        if not all(0 <= more < step for more, step in zip(extra, self.stride, strict=True)):
            most = [size + step - 1 for size, step in zip(least, self.stride, strict=True)]
            raise ValueError(
                f"requested an output size of {list(output_size)}, but valid sizes range from {least} to {most}"
            )
        return extra

    def _output_padding(self, input: Tensor, output_size: Sequence[int] | None, *settings: Any, **named: Any) -> Any:
        """Subclasses call this with their own settings, which it has no need of."""
        return self.output_padding if output_size is None else self._padding_for(input, output_size)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self._output_padding(input, output_size)
        return _TRANSPOSED[self._rank](
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of `Conv1d`, whose stride enlarges."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of `Conv2d`, whose stride enlarges."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of `Conv3d`, whose stride enlarges."""

    _rank = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    """Takes the arguments of its layer but for `in_channels`."""

    def __init__(self, out_channels: int, kernel_size: Ints, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, out_channels, kernel_size, *args, **kwargs)
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=parameter.device, dtype=parameter.dtype))

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        rank = len(self.kernel_size)
        require_spatial(type(self).__name__, tuple(input.shape), rank)
        if (channels := input.shape[-rank - 1]) % self.groups:
            raise ValueError(f"in_channels must be divisible by groups, but got {channels} and {self.groups}")
        self.in_channels = channels
        if shapeless := self._shapeless():
            for name, parameter in shapeless.items():
                parameter.materialize(self._weight_shape() if name == "weight" else self.out_channels)
            self.reset_parameters()


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """A Conv1d that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """A Conv2d that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """A Conv3d that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """A ConvTranspose1d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """A ConvTranspose2d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """A ConvTranspose3d that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
