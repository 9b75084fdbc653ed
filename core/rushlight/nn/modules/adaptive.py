"""A softmax over very many classes that spends less on the rare ones (Grave et al., 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rushlight._dispatch.transfer import extremes, holds_everywhere, require_all
from rushlight._ops.shapes.joining import cat
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    """The log-probability of each target."""
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes are numbered by falling frequency. Those from each of the `cutoffs` to the next are a cluster.

    The head scores the classes before the first cutoff, and the clusters. Each cluster scores its own classes,
    from `div_value` times fewer features than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(low >= high or high % 1 for low, high in pairwise([0, *self.cutoffs])):
            raise ValueError(
                "cutoffs should be a sequence of unique, positive integers sorted in an increasing order, where each "
                f"value is between 1 and n_classes-1, but got {self.cutoffs[:-1]} for {n_classes} classes"
            )
        self.in_features, self.n_classes, self.div_value, self.head_bias = in_features, n_classes, div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head, self.tail = Linear(in_features, self.head_size, head_bias, device, dtype), ModuleList()
        for depth, (low, high) in enumerate(pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**depth), high - low
            self.tail.append(Sequential(*(Linear(*pair, False, device, dtype) for pair in pairwise(sizes))))

    def reset_parameters(self) -> None:
        """Draw all of the weights anew."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if input_.dim() not in (1, 2) or target_.shape != input_.shape[:-1]:
            raise RuntimeError(
                "Input and target should have the same size in the batch dimension, which is optional, but have the "
                f"shapes {list(input_.shape)} and {list(target_.shape)}"
            )
        input, target = input_.reshape(target_.numel(), input_.shape[-1]), target_.reshape(-1)
        require_all(
            (target >= 0) & (target < self.n_classes),
            lambda: f"Target values should be in [0, {self.n_classes - 1}], but range over {list(extremes(target))}",
        )
        losses, in_head = input.new_zeros(len(target)), target
        for cluster, (low, high) in enumerate(pairwise(self.cutoffs)):
            if len(rows := ((target >= low) & (target < high)).nonzero().squeeze(1)):
                within = F.cross_entropy(self.tail[cluster](input[rows]), target[rows] - low, reduction="none")
                losses = losses.index_copy(0, rows, within)
                in_head = in_head.index_fill(0, rows, self.shortlist_size + cluster)
        losses = losses + F.cross_entropy(self.head(input), in_head, reduction="none")
        return _ASMoutput(-losses.reshape(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all of the classes."""
        frequent, *clusters = self.head(input).log_softmax(-1).split([self.shortlist_size] + [1] * self.n_clusters, -1)
        rare = (tail(input).log_softmax(-1) + cluster for tail, cluster in zip(self.tail, clusters, strict=True))
        return cat([frequent, *rare], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class. The clusters are computed only for the rows in which one of them leads the head."""
        best: Tensor = self.head(input).argmax(-1)
        if not holds_everywhere(~(rare := best >= self.shortlist_size)):
            best[rare] = self.log_prob(input[rare]).argmax(-1)
        return best
