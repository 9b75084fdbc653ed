"""The automatic augmentations, applied to samples. They draw their signs and chances differently here."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight.vision import tv_tensors
from rushlight.vision.transforms import autoaugment as first
from rushlight.vision.transforms._step import happens, up_to
from rushlight.vision.transforms.autoaugment import AutoAugmentPolicy, Chain
from rushlight.vision.transforms.v2._samples import Geometric, has_any

__all__ = ["AugMix", "AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]


class _OfOneImage(Geometric):
    def make_params(self, flat_inputs: list[Any]) -> Any:
        if len(flat_inputs) > 1 or has_any(flat_inputs, tv_tensors.Mask):
            raise TypeError(f"{type(self).__name__}() takes a sample with a single image, and no mask")
        return super().make_params(flat_inputs)

    def _negates(self) -> bool:
        return happens(0.5)


class AugMix(_OfOneImage, first.AugMix):
    """`transforms.AugMix`, for samples."""


class AutoAugment(_OfOneImage, first.AutoAugment):
    """`transforms.AutoAugment`, for samples."""

    def _draw(self, image: Any) -> Chain:
        pair = self.policies[up_to(len(self.policies) - 1)]
        return [self._signed(name, level, 10, image) for name, p, level in pair if float(torch.rand(())) <= p]


class RandAugment(_OfOneImage, first.RandAugment):
    """`transforms.RandAugment`, for samples."""


class TrivialAugmentWide(_OfOneImage, first.TrivialAugmentWide):
    """`transforms.TrivialAugmentWide`, for samples."""
