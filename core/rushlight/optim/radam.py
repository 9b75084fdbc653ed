"""Rectified Adam, of Liu and others (2020)."""

from __future__ import annotations

import math

from rushlight._dispatch.running import update
from rushlight._tensor import Tensor
from rushlight.optim._rule import Options, Rule, State, average_square, count_step, kept, penalised, shrinkage
from rushlight.optim.optimizer import ParamsT

__all__ = ["RAdam"]


class RAdam(Rule):
    """Adam that takes plain momentum steps until its estimate of the variance can be trusted."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        mean, square = kept(state, param, "exp_avg", "exp_avg_sq")
        (beta1, beta2), t, grad = options["betas"], count_step(state), penalised(grad, param, options)
        step = -options["lr"] / (1 - beta1**t)
        # The length of the plain average that is as noisy as the running one: in the limit, and by now.
        limit = 2 / (1 - beta2) - 1
        length = limit - 2 * t * beta2**t / (1 - beta2**t)
        if length <= 5:
            average_square(square, grad, beta2)
            param.mul_(shrinkage(options)).add_(mean.lerp_(grad, 1 - beta1), alpha=step)
            return
        step *= math.sqrt((1 - beta2**t) * (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
        scalars = beta1, 1 - beta1, beta2, 1 - beta2, options["eps"], shrinkage(options), step
        update("adam_step", (param, mean, square), grad, *scalars)
