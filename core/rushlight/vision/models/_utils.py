"""Two pieces that programs import from this path of torchvision."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

from rushlight import nn
from rushlight._tensor import Tensor


def _make_divisible(v: float, divisor: int, min_value: int | None = None) -> int:
    """A number of channels: the nearest multiple of `divisor`, or the next one if that would lose over a tenth."""
    nearest = max(int(v / divisor + 0.5) * divisor, divisor if min_value is None else min_value)
    return nearest if nearest >= 0.9 * v else nearest + divisor


class IntermediateLayerGetter(nn.ModuleDict):
    """Runs a model's children in turn, and gives the outputs of those that `return_layers` maps to new names."""

    def __init__(self, model: nn.Module, return_layers: Mapping[str, str]) -> None:
        children = list(model.named_children())
        wanted = [at for at, (name, _) in enumerate(children) if name in return_layers]
        if len(wanted) != len(return_layers):
            raise ValueError(f"return_layers are not present in model: {set(return_layers) - set(dict(children))}")
        super().__init__(OrderedDict(children[: max(wanted, default=0) + 1]))
        self.return_layers = return_layers

    def forward(self, x: Tensor) -> OrderedDict[str, Tensor]:
        outputs = OrderedDict()
        for name, child in self.items():
            x = child(x)
            if name in self.return_layers:
                outputs[self.return_layers[name]] = x
        return outputs
