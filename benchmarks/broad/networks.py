"""Small networks that several families use."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from broad.calls import nn


def mlp(*widths: int, activation="Tanh") -> Any:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), getattr(nn, activation)())]
    return nn.Sequential(*layers[:-1])


def encoder(width: int = 64, layers: int = 6) -> Any:
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
