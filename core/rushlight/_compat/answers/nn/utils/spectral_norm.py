"""The hooks by which PyTorch's `spectral_norm` marks the format of a state dictionary. Its pickles hold them."""

from __future__ import annotations

from typing import Any

__all__ = ["SpectralNormLoadStateDictPreHook", "SpectralNormStateDictHook"]


class SpectralNormStateDictHook:
    """Adds nothing: there is only the present format here."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn

    def __call__(self, *arguments: Any) -> None:
        return


class SpectralNormLoadStateDictPreHook(SpectralNormStateDictHook):
    """Converts nothing, for the same reason."""
