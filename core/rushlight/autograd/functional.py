"""Derivatives of Python functions at a point: Jacobians, Hessians, and their products with vectors.

A function takes a tensor or a tuple of them, and so do the results. With `create_graph` they can be
differentiated again. With `strict`, an output that does not depend on an input is an error, not zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd.forward import Level
from rushlight._autograd.mode import enable_grad
from rushlight._ops.shapes.joining import stack
from rushlight._ops.vmap import vmap
from rushlight._tensor import Tensor
from rushlight.autograd._bases import basis, blocks
from rushlight.autograd._entry import grad
from rushlight.autograd.forward_ad import make_dual, unpack_dual

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = Tensor | tuple[Tensor, ...]


def _tupled(value: Any) -> tuple[Tensor, ...]:
    items = value if isinstance(value, tuple) else (value,)
    if strays := [type(item).__name__ for item in items if not isinstance(item, Tensor)]:
        raise TypeError(f"expected a Tensor or a tuple of Tensors, but found {strays[0]}")
    return items


def _like(model: Any, items: Sequence[Any], create_graph: bool = True) -> Any:
    items = tuple(item if create_graph else item.detach() for item in items)
    return items if isinstance(model, tuple) else items[0]


def _variables(inputs: _Tensors, create_graph: bool) -> tuple[Tensor, ...]:
    """Stand-ins, so that an input which is given twice, or depends on another, counts as independent."""
    return tuple(
        each.view_as(each) if create_graph and each.requires_grad else each.detach().requires_grad_()
        for each in _tupled(inputs)
    )


def _pull(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    create_graph: bool,
    strict: bool,
) -> tuple[Tensor, ...]:
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if strict or pair[0].requires_grad]
    tracked, weights = [output for output, _ in pairs], [seed for _, seed in pairs]
    return grad(tracked, inputs, weights, True, create_graph, materialize_grads=not strict)


def _vectors(v: _Tensors | None, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if v is None and (len(like) != 1 or like[0].numel() != 1):
        raise RuntimeError("The vector v can only be None if it would be a single Tensor with a single element.")
    vectors = (like[0].new_ones(like[0].shape),) if v is None else _tupled(v)
    if (given := [each.shape for each in vectors]) != (wanted := [each.shape for each in like]):
        raise RuntimeError(f"v has invalid size: should be {wanted} but got {given}.")
    return vectors


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's result, and `v` times its Jacobian."""
    variables = _variables(inputs, create_graph)
    outputs = _tupled(result := func(*variables))
    products = _pull(outputs, variables, _vectors(v, outputs), create_graph, strict)
    return _like(result, outputs, create_graph), _like(inputs, products, create_graph)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The function's result, and its Jacobian times `v`."""
    variables = _variables(inputs, create_graph)
    outputs = _tupled(result := func(*variables))
    # Backward is linear in its seeds, so its own backward is the transposed map.
    seeds = [each.new_zeros(each.shape, requires_grad=True) for each in outputs]
    pulled = _pull(outputs, variables, seeds, True, strict)
    products = _pull(pulled, seeds, _vectors(v, variables), create_graph, strict)
    return _like(result, outputs, create_graph), _like(result, products, create_graph)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and input, the derivatives in the shape of the output followed by that of the input.

    It takes a backward pass for each element of the outputs, or with `vectorize` one batched pass in either direction.
    """
    if strategy not in ("forward-mode", "reverse-mode"):
        raise AssertionError(f'Expected strategy to be either "forward-mode" or "reverse-mode", but got {strategy!r}')
    if strategy == "forward-mode" and (create_graph or not vectorize):
        raise NotImplementedError('strategy="forward-mode" needs vectorize=True and create_graph=False')
    if vectorize and strict:
        raise RuntimeError(
            "torch.autograd.functional.jacobian: `strict=True` and `vectorized=True` are not supported together."
        )
    variables = _variables(inputs, create_graph)
    if strategy == "forward-mode":
        products = vmap(lambda *tangents: _pushed(func, variables, tangents), out_dims=-1, randomness="same")(
            *basis(variables)
        )
        return _like(products, [_like(inputs, blocks([each], -1, variables), False) for each in _tupled(products)])
    outputs = _tupled(result := func(*variables))

    def pull(*seeds: Tensor) -> tuple[Tensor, ...]:
        return _pull(outputs, variables, seeds, create_graph, strict)

    if vectorize:
        columns = vmap(pull)(*basis(outputs))
    else:
        rows = [
            _pull([each], variables, [None], create_graph, strict) for output in outputs for each in output.reshape(-1)
        ]
        columns = [stack(column) for column in zip(*rows, strict=True)] or [
            each.new_zeros(0, *each.shape) for each in variables
        ]
    table = zip(*[blocks([column], 0, outputs) for column in columns], strict=True)
    return _like(result, [_like(inputs, row, create_graph) for row in table])


def _pushed(func: Callable[..., Any], variables: Sequence[Tensor], tangents: Sequence[Tensor]) -> Any:
    with Level():
        result = func(*map(make_dual, variables, tangents))
        return _like(
            result,
            [
                each.new_zeros(each.shape) if found is None else found
                for each, found in map(unpack_dual, _tupled(result))
            ],
        )


class _Gradient:
    """The gradient of a scalar function as a function, which keeps the value that it last saw."""

    def __init__(self, func: Callable[..., Any], inputs: _Tensors, strict: bool) -> None:
        self._func, self._inputs, self._strict = func, inputs, strict

    def __call__(self, *variables: Tensor) -> Any:
        self.value = self._func(*variables)
        if not isinstance(self.value, Tensor) or self.value.numel() != 1:
            raise RuntimeError("The function must return a single Tensor with a single element")
        return _like(self._inputs, _pull([self.value], variables, [None], True, self._strict))


def hessian(
    func: Callable[..., Any],
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function, for each pair of inputs."""
    return jacobian(_Gradient(func, inputs, strict), inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Callable[..., Any],
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """A scalar function's value, and `v` times its Hessian."""
    gradient = _Gradient(func, inputs, strict)
    product = vjp(gradient, inputs, v, create_graph, strict)[1]
    return gradient.value if create_graph else gradient.value.detach(), product


def hvp(
    func: Callable[..., Any],
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """A scalar function's value, and its Hessian times `v`."""
    gradient = _Gradient(func, inputs, strict)
    product = jvp(gradient, inputs, v, create_graph, strict)[1]
    return gradient.value if create_graph else gradient.value.detach(), product
