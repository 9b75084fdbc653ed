"""Layers that normalise each channel by the batch's statistics, and keep running ones for evaluation."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

from rushlight._dispatch.transfer import extremes
from rushlight._ops.creation.allocation import empty, index_dtype
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional._normalization import joint_batch_norm
from rushlight.nn.modules._settings import has_bias, printed
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import _Rescaling
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter
from rushlight.plugin._device import CPU

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(_Rescaling):
    """What batch and instance normalisation share."""

    _version = 2  # the first had no num_batches_tracked
    _ranks: ClassVar[tuple[int, ...]] = ()
    """The numbers of dimensions that an input may have; any, if there are none."""

    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._allocate(num_features, device, dtype, weight=affine, bias=affine and bias)
        for name in "running_mean", "running_var", "num_batches_tracked":
            self.register_buffer(name, None)
        if track_running_stats:
            self.running_mean = mean = empty(num_features, device=device, dtype=dtype)
            self.running_var = mean.new_empty(num_features)
            self.num_batches_tracked = mean.new_empty((), dtype=index_dtype(mean._spec.device))
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for buffer, value in (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0):
            if self.track_running_stats and buffer is not None:
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0, and forget the batches seen so far."""
        self.reset_running_stats()
        super().reset_parameters()

    def _channel_dim(self, input: Tensor) -> int:
        return 1

    def _check_input_dim(self, input: Tensor) -> None:
        if self._ranks and len(input._spec.shape) not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {expected} input (got {input.dim()}D input)")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any, **named: Any
    ) -> None:
        if self.track_running_stats and (local_metadata.get("version") or 1) < 2:
            count = self.num_batches_tracked
            count = count.new_zeros((), device=CPU) if count is not None and count.is_meta else count
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    extra_repr = printed("{num_features}", "eps", "momentum", "affine", has_bias, "track_running_stats")


class _BatchNorm(_NormBase):
    """With a `momentum` of None, the running statistics are the plain mean of those of all batches."""

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and (count := self.num_batches_tracked) is not None:
            count.add_(1)
            momentum = 1 / max(extremes(count)[1], 1) if momentum is None else momentum
        return self._normalised(input, mean, variance, momentum or 0.0)

    def _normalised(self, input: Tensor, mean: Tensor | None, variance: Tensor | None, momentum: float) -> Tensor:
        by_batch = self.training or (mean is None and variance is None)
        return F.batch_norm(input, mean, variance, self.weight, self.bias, by_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of `[batch, channels]` or `[batch, channels, length]`."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of `[batch, channels, height, width]`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of `[batch, channels, depth, height, width]`."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation that trains on the statistics of the batches of all of a group's processes together."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")

    def _normalised(self, input: Tensor, mean: Tensor | None, variance: Tensor | None, momentum: float) -> Tensor:
        from rushlight import distributed  # most programs never load it

        if not (self.training and distributed.is_initialized() and distributed.get_world_size(self.process_group) > 1):
            return super()._normalised(input, mean, variance, momentum)
        add_up = functools.partial(distributed.all_reduce, group=self.process_group)
        return joint_batch_norm(input, mean, variance, self.weight, self.bias, momentum, self.eps, add_up)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The module, with a SyncBatchNorm over the same tensors in place of each batch norm in it."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = module.num_features, module.eps, module.momentum, module.affine, module.track_running_stats
            converted = SyncBatchNorm(*settings, process_group).train(module.training)
            for name in "weight", "bias", "running_mean", "running_var", "num_batches_tracked":
                setattr(converted, name, getattr(module, name))
        for name, child in list(module.named_children()):
            converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name, _ in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=device, dtype=dtype))
        self._forget_sizes()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._forget_sizes()  # the first release pickled the statistics as they are made, without elements

    def _forget_sizes(self) -> None:
        for name in "running_mean", "running_var":
            if (buffer := self._buffers[name]) is not None and buffer.size() == (0,):
                self._buffers[name] = UninitializedBuffer(device=buffer.device, dtype=buffer.dtype)

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        self.num_features = input.shape[self._channel_dim(input)]
        if shapeless := self._shapeless():
            for tensor in shapeless.values():
                tensor.materialize(self.num_features)
            self.reset_parameters()


class LazyBatchNorm1d(_LazyNormBase, BatchNorm1d):
    """A BatchNorm1d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, BatchNorm2d):
    """A BatchNorm2d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, BatchNorm3d):
    """A BatchNorm3d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
