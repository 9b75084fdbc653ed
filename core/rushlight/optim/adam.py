"""Adam, of Kingma and Ba (2015)."""

from __future__ import annotations

import math

from rushlight._dispatch.running import update
from rushlight._tensor import Tensor
from rushlight.optim._rule import Options, Rule, State, average_square, count_step, kept, penalised, shrinkage
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adam"]


class Adam(Rule):
    """Steps against a running mean of the gradient, over the root of that of its square, or with `amsgrad` its peak."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        mean, square = kept(state, param, "exp_avg", "exp_avg_sq")
        (beta1, beta2), t, grad = options["betas"], count_step(state), penalised(grad, param, options)
        # Both means start at zero. The corrections for that go into the scalars, which spares two passes.
        correction = math.sqrt(1 - beta2**t)
        step, eps = -options["lr"] * correction / (1 - beta1**t), options["eps"] * correction
        if not options["amsgrad"]:
            scalars = beta1, 1 - beta1, beta2, 1 - beta2, eps, shrinkage(options), step
            update("adam_step", (param, mean, square), grad, *scalars)
            return
        (peak,) = kept(state, param, "max_exp_avg_sq")
        peak.clamp_(min=average_square(square, grad, beta2))
        param.mul_(shrinkage(options)).addcdiv_(mean.lerp_(grad, 1 - beta1), peak.sqrt().add_(eps), value=step)
