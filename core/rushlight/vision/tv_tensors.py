"""Marks a tensor as an image or a mask, so that `transforms.v2` knows it among the other tensors of a sample."""

from __future__ import annotations

from typing import Any

import PIL.Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight._tensor.modes import not_overriding
from rushlight.vision.transforms.functional import pil_to_tensor

__all__ = ["Image", "Mask", "TVTensor", "wrap"]


class TVTensor(Tensor):
    """The transforms keep a subclass of this, as do `clone`, `detach` and `to`. Any other op gives a plain tensor."""

    __torch_function__ = staticmethod(not_overriding)

    def __new__(
        cls, data: Any, *, dtype: torch.dtype | None = None, device: Any = None, requires_grad: bool | None = None
    ) -> Any:
        pixels = pil_to_tensor(data) if isinstance(data, PIL.Image.Image) else data
        tensor = cls._shaped(torch.as_tensor(pixels, dtype=dtype, device=device)).as_subclass(cls)
        return tensor if requires_grad is None else tensor.requires_grad_(requires_grad)

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    @staticmethod
    def _shaped(tensor: Tensor) -> Tensor:
        return tensor

    def clone(self, *arguments: Any, **keywords: Any) -> Any:
        return wrap(super().clone(*arguments, **keywords), like=self)

    def detach(self) -> Any:
        return wrap(super().detach(), like=self)

    def to(self, *arguments: Any, **keywords: Any) -> Any:
        return wrap(super().to(*arguments, **keywords), like=self)


class Image(TVTensor):
    """A tensor of shape `(..., C, H, W)`."""

    @staticmethod
    def _shaped(tensor: Tensor) -> Tensor:
        if tensor.ndim < 2:
            raise ValueError(f"an image has at least 2 dimensions, but got shape {tuple(tensor.shape)}")
        return tensor[None] if tensor.ndim == 2 else tensor


class Mask(TVTensor):
    """Labels of shape `(..., H, W)`. They move with their image, are never blended, and ignore changes of colour."""


def wrap(wrappee: Tensor, *, like: TVTensor) -> Any:
    """A tensor, marked as another is."""
    return wrappee if type(wrappee) is type(like) else wrappee.as_subclass(type(like))
