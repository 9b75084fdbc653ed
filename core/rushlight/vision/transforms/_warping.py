"""Random warps that do not keep parallel lines parallel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.nn.modules._settings import settings
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._step import Sometimes, Step, happens, up_to
from rushlight.vision.transforms.functional._operands import Fill, extent, pair
from rushlight.vision.transforms.functional._resampling import Interpolation, InterpolationMode

__all__ = ["ElasticTransform", "RandomPerspective"]


@settings
class RandomPerspective(Sometimes):
    """With probability `p`, moves each corner inwards, by up to `distortion_scale` of the way to the middle."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Interpolation = InterpolationMode.BILINEAR
    fill: Fill = 0

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[list[list[int]], list[list[int]]]:
        """The corners, clockwise from the top left, and where they move to."""

        def moved(corner: int, side: int) -> int:
            reach = int(distortion_scale * (side // 2))
            return up_to(reach) + (corner - reach if corner else 0)

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[moved(x, width), moved(y, height)] for x, y in corners]

    def _draw(self, image: Any) -> Any:
        height, width = extent(image)
        return happens(self.p) and self.get_params(width, height, self.distortion_scale)

    def _change(self, image: Any, drawn: Any) -> Any:
        return F.perspective(image, drawn[0], drawn[1], self.interpolation, self.fill) if drawn else image


@settings
class ElasticTransform(Step):
    """Displaces the pixels by noise of strength `alpha`, smoothed over `sigma` pixels (Simard et al., 2003)."""

    alpha: Any = 50.0
    sigma: Any = 5.0
    interpolation: Interpolation = InterpolationMode.BILINEAR
    fill: Fill = 0

    def __post_init__(self) -> None:
        self.alpha, self.sigma = list(pair(self.alpha, "alpha")), list(pair(self.sigma, "sigma"))

    @staticmethod
    def get_params(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
        """A random displacement for an image of this `(height, width)`."""
        fields = []
        for strength, spread, side in zip(alpha, sigma, size[::-1], strict=True):
            noise = torch.rand(1, *size) * 2 - 1
            smooth = F.gaussian_blur(noise, int(8 * spread + 1) | 1, sigma) if spread > 0 else noise
            fields.append(smooth * strength / side)
        return torch.stack(fields, -1)

    def _draw(self, image: Any) -> Tensor:
        return self.get_params(self.alpha, self.sigma, extent(image))

    def _change(self, image: Any, drawn: Tensor) -> Any:
        return F.elastic_transform(image, drawn, self.interpolation, self.fill)
