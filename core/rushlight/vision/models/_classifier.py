"""What the convolutional classifiers share: their outline, their first weights, and reading older checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from rushlight import nn
from rushlight._tensor import Tensor

Initialiser = Callable[[Tensor], object]


class Classifier(nn.Module):
    """Runs `features`, `avgpool` and, on the flattened result, `classifier`."""

    def _forward_impl(self, x: Tensor) -> Tensor:
        scores: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return scores

    def forward(self, x: Tensor) -> Tensor:
        return self._forward_impl(x)


def he_normal(weight: Tensor) -> Tensor:
    """Keeps the variance of gradients through rectifiers (He et al., 2015)."""
    return nn.init.kaiming_normal_(weight, mode="fan_out")


def small_normal(weight: Tensor) -> Tensor:
    return nn.init.normal_(weight, 0, 0.01)


def initialise(model: nn.Module, rules: Mapping[type[nn.Module], Initialiser]) -> None:
    """Draw the weights of each layer of these kinds, and zero its bias. The order of the draws is torchvision's."""
    for layer in model.modules():
        for kind, draw in rules.items():
            if isinstance(layer, kind):
                draw(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


def rename_children(state: MutableMapping[str, Any], prefix: str, names: Mapping[str, str]) -> None:
    """Move the entries of a module's children, which a published checkpoint has under other names."""
    for key in list(state):
        child, _, leaf = key.removeprefix(prefix).rpartition(".")
        if key.startswith(prefix) and child in names:
            state[f"{prefix}{names[child]}.{leaf}"] = state.pop(key)
