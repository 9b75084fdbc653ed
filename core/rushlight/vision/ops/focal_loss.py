"""The loss of dense detectors, whose examples are nearly all easy (Lin et al., 2017)."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.vision.ops._box_losses import reduced

__all__ = ["sigmoid_focal_loss"]


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """Binary cross entropy of logits, times the chance of the wrong class to the power `gamma`.

    Positives weigh `alpha` and negatives `1 - alpha`, unless it is -1.
    """
    if not 0 <= alpha <= 1 and alpha != -1:
        raise ValueError(f"Invalid alpha value: {alpha}. alpha must be in the range [0,1] or -1 for ignore.")
    positive = inputs.sigmoid()
    wrong = targets * (1 - positive) + (1 - targets) * positive
    losses = wrong**gamma * F.binary_cross_entropy_with_logits(inputs, targets, reduction="none")
    return reduced(losses if alpha == -1 else losses * (alpha * targets + (1 - alpha) * (1 - targets)), reduction)
