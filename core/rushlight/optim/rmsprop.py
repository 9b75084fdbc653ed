"""RMSprop, of Tieleman and Hinton (2012)."""

from __future__ import annotations

from rushlight._dispatch.running import update
from rushlight._tensor import Tensor
from rushlight.optim._rule import Options, Rule, State, average_square, count_step, kept, penalised
from rushlight.optim.optimizer import ParamsT

__all__ = ["RMSprop"]


class RMSprop(Rule):
    """Divides the gradient by its running root mean square, or if `centered` by its standard deviation."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, locals())
        if not alpha >= 0:
            raise ValueError(f"Invalid alpha value: {alpha}")

    def _update(self, param: Tensor, grad: Tensor, state: State, options: Options) -> None:
        count_step(state)
        (square,), grad = kept(state, param, "square_avg"), penalised(grad, param, options)
        lr, alpha, eps, momentum = options["lr"], options["alpha"], options["eps"], options["momentum"]
        if not (momentum or options["centered"]):
            update("rmsprop_step", (param, square), grad, alpha, 1 - alpha, eps, -lr)
            return
        variance = average_square(square, grad, alpha)
        if options["centered"]:
            (mean,) = kept(state, param, "grad_avg")
            variance = variance.addcmul(mean.lerp_(grad, 1 - alpha), mean, value=-1)
        direction = grad / variance.sqrt().add_(eps)
        if momentum:
            (velocity,) = kept(state, param, "momentum_buffer")
            direction = velocity.mul_(momentum).add_(direction)
        param.add_(direction, alpha=-lr)
