"""Image data sets, transforms and grids, with the module paths of torchvision."""

from rushlight._base.extras import extra as _extra

_extra("PIL.Image", "vision")

__all__: list[str] = []
