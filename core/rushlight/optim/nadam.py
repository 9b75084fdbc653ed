"""NAdam, of Dozat (2016)."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.optim._numbers import number, plain
from rushlight.optim._rule import Options, Rule, State, average_square, count_step, kept, penalised, shrinkage
from rushlight.optim.optimizer import ParamsT

__all__ = ["NAdam"]


class NAdam(Rule):
    """Adam with Nesterov momentum, which grows towards the first of the `betas`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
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
        mu, next_mu = (beta1 * (1 - 0.5 * 0.96 ** (each * options["momentum_decay"])) for each in (t, t + 1))
        product = plain(state.get("mu_product", 1)) * mu
        state["mu_product"] = number(product)
        ahead = mean.lerp_(grad, 1 - beta1) * (next_mu / (1 - product * next_mu))
        ahead.add_(grad, alpha=(1 - mu) / (1 - product))
        root = (average_square(square, grad, beta2) / (1 - beta2**t)).sqrt_().add_(options["eps"])
        param.mul_(shrinkage(options)).addcdiv_(ahead, root, value=-options["lr"])
