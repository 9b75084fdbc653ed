"""AdaMax, of Kingma and Ba (2015)."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.optim._rule import Options, Rule, State, count_step, kept, penalised
from rushlight.optim.optimizer import ParamsT

__all__ = ["Adamax"]


class Adamax(Rule):
    """Adam with a decaying maximum of the gradient's magnitude in place of its root mean square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        mean, peak = kept(state, param, "exp_avg", "exp_inf")
        (beta1, beta2), t, grad = options["betas"], count_step(state), penalised(grad, param, options)
        peak.mul_(beta2).clamp_(min=grad.abs().add_(options["eps"]))
        param.addcdiv_(mean.lerp_(grad, 1 - beta1), peak, value=-options["lr"] / (1 - beta1**t))
