"""The optimisers' steps. They write the parameter last, since its output may be any of the inputs."""

from collections.abc import Sequence

from rushlight._dispatch.array import Input
from rushlight._dispatch.decompositions.value import Value, decomposition, taking_numbers
from rushlight._dispatch.running import write


def _root_mean_square(new_square: Value, square: Input, grad: Input, keep: Input, gain: Input, eps: Input) -> Value:
    """Update a running mean of squares, and give its root plus eps in a new array."""
    work = new_square.empty(new_square.shape)
    write("mul", work, grad, gain)
    write("mul", work, work, grad)
    write("muladd", new_square, square, keep, work)
    write("sqrt", work, new_square)
    write("add", work, work, eps)
    return work


@taking_numbers
@decomposition
def _sgd_step(
    param: Input,
    velocity: Input,
    grad: Input,
    weight_decay: Input,
    momentum: Input,
    gain: Input,
    step: Input,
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


@taking_numbers
@decomposition
def _adam_step(
    param: Input,
    mean: Input,
    square: Input,
    grad: Input,
    beta1: Input,
    gain1: Input,
    beta2: Input,
    gain2: Input,
    eps: Input,
    shrink: Input,
    step: Input,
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


@taking_numbers
@decomposition
def _rmsprop_step(
    param: Input,
    square: Input,
    grad: Input,
    alpha: Input,
    gain: Input,
    eps: Input,
    step: Input,
    *,
    into: Sequence[Value],
) -> None:
    new_param, new_square = into
    work = _root_mean_square(new_square, square, grad, alpha, gain, eps)
    write("div", work, grad, work)
    write("muladd", new_param, work, step, param)
