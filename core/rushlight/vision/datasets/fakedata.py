"""Images of noise, for trying a program without data."""

from __future__ import annotations

from typing import Any

import rushlight as torch
from rushlight.vision.datasets.vision import VisionDataset, _Transform
from rushlight.vision.transforms.functional import to_pil_image

__all__ = ["FakeData"]


class FakeData(VisionDataset):
    """Random images and labels, which depend only on the index and `random_offset`."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self.size:
            raise IndexError(f"FakeData index {index} is out of range for size {self.size}")
        generator = torch.Generator().manual_seed(index + self.random_offset)
        levels = (torch.randn(self.image_size, generator=generator) * 255).int() % 256
        target = int(torch.randint(0, self.num_classes, (1,), generator=generator))
        return self._transformed(to_pil_image(levels.byte()), target)
