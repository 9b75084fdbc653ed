"""Transforms of a batch, which mix each image and its label with the one before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.functional import one_hot
from rushlight.vision import tv_tensors
from rushlight.vision.transforms._step import up_to
from rushlight.vision.transforms.v2._samples import Transform, has_any, mapped, marked_like, query_size

__all__ = ["CutMix", "MixUp"]


def _default_labels(sample: Any) -> Any:
    """The second item of a sequence; and of a dict, the entry named "labels", or else like that, in either case."""
    target = sample[1] if isinstance(sample, list | tuple) and len(sample) > 1 else sample
    if not isinstance(target, Mapping):
        return None if target is sample else target
    keys = [key for key in target if "label" in key.lower()]
    return target[min(keys, key=lambda key: key.lower() != "labels")] if keys else None


def _blended(batch: Tensor, share: float) -> Tensor:
    return batch * share + batch.roll(1, 0) * (1 - share)


class _Mixing(Transform):
    """Draws the share that each image keeps from Beta(alpha, alpha). Labels are indices, or rows of probabilities."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: Callable[[Any], Any] | str = "default",
    ) -> None:
        super().__init__()
        if not (callable(labels_getter) or labels_getter == "default"):
            raise ValueError(f"labels_getter should either be 'default' or a callable, but got {labels_getter!r}")
        self.alpha, self.num_classes = float(alpha), num_classes
        self._labels_getter = labels_getter if callable(labels_getter) else _default_labels

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}, num_classes={self.num_classes}"

    def _probabilities(self, labels: Any) -> Tensor:
        if not isinstance(labels, Tensor) or labels.ndim not in (1, 2):
            raise ValueError(f"The labels must be a tensor of shape (N,) or (N, classes), but got {labels!r}")
        if labels.ndim == 1 and self.num_classes is None:
            raise ValueError("num_classes must be passed if the labels are index-based (1D)")
        rows = one_hot(labels, self.num_classes or -1) if labels.ndim == 1 else labels
        if self.num_classes not in (None, rows.shape[1]):
            raise ValueError(f"The labels have {rows.shape[1]} columns, but num_classes is {self.num_classes}")
        return rows if rows.is_floating_point() else rows.float()

    def _mixer(self, share: float, height: int, width: int) -> tuple[Callable[[Tensor], Tensor], float]:
        """What mixes a batch, and the share that it really keeps."""
        raise NotImplementedError

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        leaves: list[Any] = []
        mapped(sample, leaves.append)
        if has_any(leaves, Image.Image, tv_tensors.Mask):
            raise ValueError(f"{type(self).__name__}() does not support PIL images and masks.")
        rows = self._probabilities(labels := self._labels_getter(sample))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor) and leaf is not labels]
        images = [each for each in tensors if isinstance(each, tv_tensors.Image)] or tensors[:1]
        for each in images:
            if each.ndim != 4 or len(each) != len(rows):
                raise ValueError(f"Expected a batch of {len(rows)} images, with 4 dims, but got {tuple(each.shape)}")
        mix, share = self._mixer(float(torch.distributions.Beta(self.alpha, self.alpha).sample()), *query_size(images))
        changed = {id(each): marked_like(each, mix(each)) for each in images} | {id(labels): _blended(rows, share)}
        return mapped(sample, lambda leaf: changed.get(id(leaf), leaf))


class MixUp(_Mixing):
    """Blends the images of a batch in pairs, and their labels alike (Zhang et al., 2018)."""

    def _mixer(self, share: float, height: int, width: int) -> tuple[Callable[[Tensor], Tensor], float]:
        def mix(batch: Tensor) -> Tensor:
            if not batch.is_floating_point():
                raise RuntimeError(
                    f"MixUp needs images of floats, not {batch.dtype}; put ToDtype(scale=True) before it"
                )
            return _blended(batch, share)

        return mix, share


class CutMix(_Mixing):
    """Pastes a rectangle of one image over another, and blends their labels by area (Yun et al., 2019)."""

    def _mixer(self, share: float, height: int, width: int) -> tuple[Callable[[Tensor], Tensor], float]:
        def span(side: int) -> slice:
            middle, reach = up_to(side - 1), int(math.sqrt(1 - share) / 2 * side)
            return slice(max(middle - reach, 0), min(middle + reach, side))

        columns, rows = span(width), span(height)

        def mix(batch: Tensor) -> Tensor:
            result = batch.clone()
            result[..., rows, columns] = batch[..., rows, columns].roll(1, 0)
            return result

        return mix, 1 - (rows.stop - rows.start) * (columns.stop - columns.start) / (height * width)
