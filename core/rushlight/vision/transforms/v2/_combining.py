"""Transforms of samples that are made of other callables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rushlight as torch
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms._combining import Transforms, listed
from rushlight.vision.transforms._step import happens
from rushlight.vision.transforms.v2._samples import Transform

__all__ = ["Compose", "Identity", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]


@settings
class Compose(Transform):
    """Applies transforms one after another."""

    transforms: Transforms

    def _chosen(self) -> Iterable[Callable[..., Any]]:
        return self.transforms

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        for transform in self._chosen():
            sample = transform(sample) if len(inputs) == 1 else transform(*sample)
        return sample

    def __repr__(self) -> str:
        return listed(self, self.transforms)


@settings
class RandomApply(Compose):
    """Applies all of the transforms, with probability `p`, or none."""

    p: float = 0.5

    def _chosen(self) -> Iterable[Callable[..., Any]]:
        return self.transforms if happens(self.p) else ()


@settings
class RandomChoice(Compose):
    """Applies one of the transforms, picked with the weights `p`."""

    p: Sequence[float] | None = None

    def _chosen(self) -> Iterable[Callable[..., Any]]:
        weights = torch.tensor(self.p or [1] * len(self.transforms), dtype=torch.float32)
        if len(weights) != len(self.transforms):
            raise ValueError(f"Length of p doesn't match the number of transforms: {self.p}")
        return [self.transforms[int(torch.multinomial(weights, 1))]]


class RandomOrder(Compose):
    """Applies transforms in a random order."""

    def _chosen(self) -> Iterable[Callable[..., Any]]:
        return [self.transforms[at] for at in torch.randperm(len(self.transforms)).tolist()]


class Identity(Transform):
    """Changes nothing."""

    def transform(self, inpt: Any, params: None) -> Any:
        return inpt


class Lambda(Transform):
    """Applies a function to every part of a sample, or to those of the given types."""

    _takes = (object,)

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__()
        self.lambd, self.types = lambd, types or (object,)

    def transform(self, inpt: Any, params: None) -> Any:
        return self.lambd(inpt) if isinstance(inpt, self.types) else inpt
