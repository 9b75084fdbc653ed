"""Averaged stochastic gradient descent, of Polyak and Juditsky (1992)."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.optim._numbers import number, plain
from rushlight.optim._rule import Options, Rule, State, count_step, kept, penalised
from rushlight.optim.optimizer import ParamsT

__all__ = ["ASGD"]


class ASGD(Rule):
    """Descends at a falling rate, and keeps as `ax` in its state each parameter's average since step `t0`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        (average,), lr, lambd, t = kept(state, param, "ax"), options["lr"], options["lambd"], count_step(state)
        rate, grad = plain(state.get("eta", lr)), penalised(grad, param, options)
        average.lerp_(param.mul_(1 - lambd * rate).add_(grad, alpha=-rate), plain(state.get("mu", 1)))
        state["eta"] = number(lr / (1 + lambd * lr * t) ** options["alpha"])
        state["mu"] = number(1 / max(1, t - options["t0"]))
