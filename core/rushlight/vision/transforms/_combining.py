"""Transforms made of other callables."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms._step import Sometimes

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Transforms = Sequence[Callable[..., Any]]


def listed(owner: object, items: Iterable[object]) -> str:
    return "".join([f"{type(owner).__name__}(", *(f"\n    {item}" for item in items), "\n)"])


def _in_turn(transforms: Transforms, image: Any) -> Any:
    for transform in transforms:
        image = transform(image)
    return image


class Compose:
    """Applies transforms one after another."""

    def __init__(self, transforms: Transforms) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        return _in_turn(self.transforms, img)

    def __repr__(self) -> str:
        return listed(self, self.transforms)


class RandomOrder(Compose):
    """Applies transforms in an order that Python's `random` shuffles."""

    def __call__(self, img: Any) -> Any:
        order = list(self.transforms)
        random.shuffle(order)
        return _in_turn(order, img)


class RandomChoice(Compose):
    """Applies one of the transforms, which Python's `random` picks with the weights `p`."""

    def __init__(self, transforms: Transforms, p: Sequence[float] | None = None) -> None:
        self.transforms, self.p = transforms, p

    def __call__(self, *args: Any) -> Any:
        return random.choices(self.transforms, self.p)[0](*args)


@settings
class RandomApply(Sometimes):
    """Applies all of the transforms, with probability `p`, or none."""

    transforms: Transforms
    p: float = 0.5

    def _act(self, image: Any) -> Any:
        return _in_turn(self.transforms, image)

    def __repr__(self) -> str:
        return listed(self, [f"p={self.p}", *self.transforms])


class Lambda:
    """Applies a function."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Argument lambd should be callable, got {type(lambd).__name__!r}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
