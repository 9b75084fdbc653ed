"""The base of the data sets of images."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from rushlight.utils.data import Dataset

__all__ = ["VisionDataset"]

_Transform = Callable[[Any], Any] | None
_Path = str | os.PathLike[str]


def _each(first: _Transform, second: _Transform, image: Any, target: Any) -> tuple[Any, Any]:
    return image if first is None else first(image), target if second is None else second(target)


class VisionDataset(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a target, with a transform for each, or with `transforms` for both together."""

    def __init__(
        self,
        root: _Path | None = None,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
    ) -> None:
        separate = transform is not None or target_transform is not None
        if separate and transforms is not None:
            raise ValueError("Only transforms or transform/target_transform can be passed as argument")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = functools.partial(_each, transform, target_transform) if separate else transforms

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _each(self.transform, self.target_transform, image, target)

    def __len__(self) -> int:
        raise NotImplementedError

    def extra_repr(self) -> str:
        """Lines that a subclass adds to the printed form."""
        return ""

    def __repr__(self) -> str:
        facts = [f"Number of datapoints: {len(self)}"]
        facts += [f"Root location: {self.root}"] * (self.root is not None) + self.extra_repr().splitlines()
        titled = {"Transform: ": self.transform, "Target transform: ": self.target_transform}
        steps = [title + repr(step).replace("\n", "\n" + " " * len(title)) for title, step in titled.items() if step]
        facts += ["\n".join(["StandardTransform", *steps])] * bool(steps)
        return "\n    ".join([f"Dataset {type(self).__name__}", *facts])
