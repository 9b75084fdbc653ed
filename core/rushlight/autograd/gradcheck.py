"""Compares gradients with finite differences."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rushlight._autograd.mode import enable_grad
from rushlight._base.dtypes import float64, is_inexact
from rushlight._dispatch.transfer import HostArray, to_host
from rushlight._ops.shapes.joining import stack
from rushlight._ops.vmap import vmap
from rushlight._tensor import Tensor
from rushlight.autograd._bases import basis
from rushlight.autograd._entry import grad
from rushlight.autograd.forward_ad import dual_level, make_dual, unpack_dual

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    check_batched_forward_grad: bool = False,
    fast_mode: bool = False,
) -> bool:
    """Whether the Jacobians from the modes asked for agree with central differences, for each input that wants one.

    The tolerances suit float64. Every entry is compared, whatever `fast_mode` says.
    """
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("Expected at least one of check_forward_ad or check_backward_ad to be True")
    arguments = _tupled(inputs)
    variables = [each for each in arguments if isinstance(each, Tensor) and each.requires_grad]
    if not variables:
        raise ValueError("gradcheck expects at least one input tensor to require gradient, but none does")
    if any(each.dtype.to_real() is not float64 for each in variables):
        warnings.warn("gradcheck: an input is not of double precision, so the check will likely fail", stacklevel=3)

    def evaluate(variable: object = None, replacement: object = None) -> list[Tensor]:
        given = [replacement if each is variable else each for each in arguments]
        return [each for each in _tupled(func(*given)) if isinstance(each, Tensor) and is_inexact(each.dtype)]

    outputs = evaluate()
    # Outputs without a gradient are constants by the function's own account, unless all of them are.
    checked = [at for at, output in enumerate(outputs) if output.requires_grad] or range(len(outputs))
    for position, variable in enumerate(variables):
        columns = list(_differences(evaluate, variable, eps))
        outputs = evaluate()
        for at in checked if columns else ():
            numerical = np.stack([column[at] for column in columns], 1)
            found = {}
            if check_backward_ad:
                found[""], again = (_jacobian(outputs[at], variable, batched=False) for _ in range(2))
            if check_batched_grad:
                found[" computed by a batched pass"] = _jacobian(outputs[at], variable, batched=True)
            for batched in [False] * check_forward_ad + [True] * check_batched_forward_grad:
                push = functools.partial(_tangent, evaluate, variable, at)
                found[" computed with forward mode" + ", batched" * batched] = _applied(push, variable, batched).T
            wrong = [
                how
                for how, each in found.items()
                if not np.allclose(each.reshape(numerical.shape), numerical, rtol, atol)
            ]
            if wrong:
                fault = f"Jacobian{wrong[0]} mismatch for output {at} with respect to input {position},"
                fault += f"\nnumerical:{numerical}\nanalytical:{found[wrong[0]]}"
            elif check_backward_ad and not np.allclose(found[""], again, 0, nondet_tol):
                fault = "Backward is not reentrant: running it twice on the same gradient gives different results"
            else:
                continue
            if raise_exception:
                raise GradcheckError(fault)
            return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    **options: Any,
) -> bool:
    """`gradcheck` of the function's gradients, with respect to its inputs and to `grad_outputs`."""
    arguments = _tupled(inputs)
    options.pop("gen_non_contig_grad_outputs", None)
    options["check_backward_ad"] = options.pop("check_rev_over_rev", True)
    options["check_forward_ad"] = options.pop("check_fwd_over_rev", False)

    def tracked(values: Any) -> list[Tensor]:
        return [each for each in _tupled(values) if isinstance(each, Tensor) and each.requires_grad]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        given, seeds = values[: len(arguments)], values[len(arguments) :]
        return grad(tracked(func(*given)), tracked(given), seeds, create_graph=True, materialize_grads=True)

    if grad_outputs is None:
        with enable_grad():
            grad_outputs = [
                each.new_empty(each.shape).uniform_(-1, 1).requires_grad_() for each in tracked(func(*arguments))
            ]
    return gradcheck(gradients, (*arguments, *_tupled(grad_outputs)), **options)


def _tupled(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _reals(tensor: Tensor) -> HostArray:
    """The elements in a row, a complex one as its two parts."""
    values = to_host(tensor).ravel()
    return values.astype(np.complex128).view(np.float64) if tensor.is_complex() else values.astype(np.float64)


def _directions(tensor: Tensor) -> Iterator[tuple[tuple[int, ...], complex]]:
    """An element and a unit step for each of the tensor's `_reals`."""
    return ((index, step) for index in np.ndindex(*tensor.shape) for step in ((1, 1j) if tensor.is_complex() else (1,)))


def _differences(evaluate: Callable[[], list[Tensor]], variable: Tensor, eps: float) -> Iterator[list[HostArray]]:
    # The input itself is nudged, since the function may reach it by other ways than its argument.
    data = variable.data
    for index, step in _directions(variable):
        original, sides = data[index].clone(), []
        try:
            for sign in (1, -1):
                data[index] = original + sign * eps * step
                sides.append(list(map(_reals, evaluate())))
        finally:
            data[index] = original
        yield [(above - below) / (2 * eps) for above, below in zip(*sides, strict=True)]


def _jacobian(output: Tensor, variable: Tensor, *, batched: bool) -> HostArray:
    def pull(seed: Tensor) -> Tensor:
        found = grad(output, variable, seed, True, allow_unused=True)[0] if output.requires_grad else None
        return variable.new_zeros(variable.shape) if found is None else found

    return _applied(pull, output, batched)


def _tangent(evaluate: Callable[..., list[Tensor]], variable: Tensor, at: int, seed: Tensor) -> Tensor:
    with dual_level():
        output, found = unpack_dual(evaluate(variable, make_dual(variable.clone(), seed.clone()))[at])
    return output.new_zeros(output.shape) if found is None else found


def _applied(linear: Callable[[Tensor], Tensor], like: Tensor, batched: bool) -> HostArray:
    """A row for each of the `_directions` of a tensor: what a map makes of that."""
    (units,) = basis([like])
    seeds = stack([units, units * 1j], 1).flatten(0, 1) if like.is_complex() else units
    return np.array(list(map(_reals, vmap(linear, randomness="same")(seeds) if batched else map(linear, seeds))))
