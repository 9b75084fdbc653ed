"""The optimisers' steps. They write the parameter last, since its output may be any of the inputs."""

from collections.abc import Sequence

from rushlight._dispatch.decompositions.value import Value, decomposition
from rushlight._dispatch.running import Operand, write


def _root_mean_square(
    new_square: Value, square: Operand, grad: Operand, keep: Operand, gain: Operand, eps: Operand
) -> Value:
    """Update a running mean of squares, and give its root plus eps in a new array."""
    work = new_square.empty(new_square.shape)
    write("mul", work, grad, gain)
    write("mul", work, work, grad)
    write("muladd", new_square, square, keep, work)
    write("sqrt", work, new_square)
    write("add", work, work, eps)
    return work


@decomposition
def _sgd_step(
    param: Operand,
    velocity: Operand,
    grad: Operand,
    weight_decay: Operand,
    momentum: Operand,
    gain: Operand,
    step: Operand,
    *,
    decays: bool,
    nesterov: bool,
    into: Sequence[Value],
) -> None:
    new_param, new_velocity = into
    direction = new_velocity
    if decays or nesterov:
        work = new_param.empty(new_param.shape)
    if decays:
        write("muladd", work, param, weight_decay, grad)
        grad = work
    write("mul", new_velocity, velocity, momentum)
    write("muladd", new_velocity, grad, gain, new_velocity)
    if nesterov:
        write("muladd", direction := work, new_velocity, momentum, grad)
    write("muladd", new_param, direction, step, param)


@decomposition
def _adam_step(
    param: Operand,
    mean: Operand,
    square: Operand,
    grad: Operand,
    beta1: Operand,
    gain1: Operand,
    beta2: Operand,
    gain2: Operand,
    eps: Operand,
    shrink: Operand,
    step: Operand,
    *,
    into: Sequence[Value],
) -> None:
    new_param, new_mean, new_square = into
    write("mul", new_mean, mean, beta1)
    write("muladd", new_mean, grad, gain1, new_mean)
    work = _root_mean_square(new_square, square, grad, beta2, gain2, eps)
    write("div", work, new_mean, work)
    write("mul", work, work, step)
    write("muladd", new_param, param, shrink, work)


@decomposition
def _rmsprop_step(
    param: Operand,
    square: Operand,
    grad: Operand,
    alpha: Operand,
    gain: Operand,
    eps: Operand,
    step: Operand,
    *,
    into: Sequence[Value],
) -> None:
    new_param, new_square = into
    work = _root_mean_square(new_square, square, grad, alpha, gain, eps)
    write("div", work, grad, work)
    write("muladd", new_param, work, step, param)
