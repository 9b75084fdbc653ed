"""What variants of the transformer layers borrow."""

from __future__ import annotations

from typing import Any

from rushlight.nn import Transformer, functional

__all__ = ["_generate_square_subsequent_mask", "_get_activation_fn"]

_generate_square_subsequent_mask = Transformer.generate_square_subsequent_mask


def _get_activation_fn(activation: str) -> Any:
    if activation not in ("gelu", "relu"):
        raise RuntimeError(f"activation should be relu/gelu, not {activation}")
    return getattr(functional, activation)
