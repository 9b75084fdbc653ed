"""Finds the images in a sample, and puts the changed ones in their places."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from PIL import Image

from rushlight._tensor import Tensor
from rushlight.vision import tv_tensors
from rushlight.vision.transforms._step import Step


def _mapped(sample: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(sample, dict):
        return {key: _mapped(item, change) for key, item in sample.items()}
    if isinstance(sample, list | tuple):
        return getattr(sample, "_make", type(sample))([_mapped(item, change) for item in sample])
    return change(sample)


class Transform(Step):
    """Changes every image in a sample with the same random draw. A subclass defines `make_params` and `transform`.

    The images are the PIL images and `tv_tensors.Image`s; or, if there are none, the first tensor.
    """

    _takes: ClassVar[tuple[type, ...]] = (Image.Image, Tensor)

    def make_params(self, flat_inputs: list[Any]) -> Any:
        """Draw what all the images of one sample share."""
        return self._draw(flat_inputs[0])

    def transform(self, inpt: Any, params: Any) -> Any:
        """Change one image."""
        changed = self._changed(inpt, params)
        marked = isinstance(inpt, tv_tensors.Image) and type(changed) is Tensor
        return changed.as_subclass(tv_tensors.Image) if marked else changed

    def forward(self, *inputs: Any) -> Any:
        sample = inputs[0] if len(inputs) == 1 else inputs
        leaves: list[Any] = []
        _mapped(sample, leaves.append)
        tensors = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
        marked = any(isinstance(leaf, Image.Image | tv_tensors.Image) for leaf in leaves)
        labels = {at for at in tensors[0 if marked else 1 :] if not isinstance(leaves[at], tv_tensors.Image)}
        chosen = [at for at, leaf in enumerate(leaves) if isinstance(leaf, self._takes) and at not in labels]
        if not chosen:
            return sample
        params = self.make_params([leaves[at] for at in chosen])
        for at in chosen:
            leaves[at] = self.transform(leaves[at], params)
        changed = iter(leaves)
        return _mapped(sample, lambda _: next(changed))
