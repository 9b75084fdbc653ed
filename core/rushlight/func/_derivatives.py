"""Derivatives as functions, which nest. They all use backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd import entry
from rushlight._autograd.leaves import AccumulateGrad
from rushlight._autograd.mode import enable_grad, is_grad_enabled
from rushlight._autograd.recording import edge
from rushlight._base.trees import flatten, leaves, mapped
from rushlight._ops.shapes.joining import stack
from rushlight._tensor import Tensor


def refilled(tree: Any, values: Any) -> Any:
    return flatten(tree)[1].unflatten(values)


_Function = Callable[..., Any]
_Positions = int | tuple[int, ...]
_SPENT = "_is_spent_variable"  # marks a leaf that was made for a call which has returned


def _matters_outside(tree: Any) -> bool:
    """Whether some tensor depends on a leaf of the caller's, or of a transform that is still running."""
    pending = [found[0] for each in leaves(tree) if (found := edge(each))]
    seen = set(pending)
    while pending:
        node = pending.pop()
        if isinstance(node, AccumulateGrad) and _SPENT not in vars(node.variable):
            return True
        fresh = {following for following, _ in node.next_functions if following is not None} - seen
        seen |= fresh
        pending += fresh
    return False


def _released(tree: Any) -> Any:
    """The tensors of a tree, without a history that served only the transform."""

    def release(value: Any) -> Any:
        if not isinstance(value, Tensor) or (is_grad_enabled() and _matters_outside(value)):
            return value
        return value.detach()

    return mapped(release, tree)


def _variable(value: Any) -> Tensor:
    """A stand-in, so that an argument which is given twice, or is also captured, counts as independent."""
    if not isinstance(value, Tensor):
        raise ValueError(f"only Tensors can be differentiated with respect to, but got {type(value).__name__}")
    return value.view_as(value) if value.requires_grad else value.detach().requires_grad_()


def _spend(variables: Sequence[Tensor]) -> None:
    for each in variables:
        vars(each)[_SPENT] = True


def _pull(outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], record: bool) -> Any:
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
    tracked, weights = [output for output, _ in pairs], [seed for _, seed in pairs]
    grads = entry.grad(tracked, inputs, weights, True, record, allow_unused=True)
    return [each.new_zeros(each.shape) if found is None else found for each, found in zip(inputs, grads, strict=True)]


class _Call:
    """A recorded call of a function, which is to be differentiated with respect to some of its arguments."""

    def __init__(
        self, func: _Function, arguments: Sequence[Any], keywords: dict[str, Any], argnums: _Positions, has_aux: bool
    ) -> None:
        positions, given = leaves(argnums), list(arguments)
        valid = all(-len(given) <= each < len(given) for each in positions)
        if not valid or len({each % len(given) for each in positions}) < len(positions):
            raise RuntimeError(f"argnums must be distinct positions among {len(given)} arguments, but got {argnums}")
        with enable_grad():
            for position in positions:
                given[position] = mapped(_variable, given[position])
            self.inputs = mapped(given.__getitem__, argnums)
            result = func(*given, **keywords)
        _spend(leaves(self.inputs))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError("with has_aux=True, the function must return a tuple of its output and the aux")
        self.outputs = result[0] if has_aux else result
        self.aux: tuple[Any, ...] = _released(result[1:]) if has_aux else ()
        if strays := [type(each).__name__ for each in leaves(self.outputs) if not isinstance(each, Tensor)]:
            raise RuntimeError(f"Expected the function to return Tensors, but it returned {strays[0]}")
        self._is_nested = _matters_outside(self.outputs)

    def records(self, seeds: Any) -> bool:
        """Whether a derivative that is weighted by some seeds needs a history."""
        return is_grad_enabled() and (self._is_nested or _matters_outside(seeds))

    def pull(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor]) -> Any:
        """The gradient of each input, in a flat sequence."""
        return _pull(outputs, leaves(self.inputs), seeds, self.records(seeds))


def grad_and_value(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """A function that gives the gradient of a scalar function for the arguments at `argnums`, and its result.

    With `has_aux`, `func` returns a pair, whose second item is passed on without being differentiated.
    """

    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        call = _Call(func, arguments, keywords, argnums, has_aux)
        if not isinstance(value := call.outputs, Tensor) or value.ndim:
            raise RuntimeError("Expected the function to return a scalar Tensor. For other results, use vjp or jacrev")
        gradients = _released(refilled(call.inputs, call.pull([value], [value.new_ones(())])))
        return gradients, (_released(value), *call.aux) if has_aux else _released(value)

    return differentiated


def grad(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """`grad_and_value` without the value."""
    both = grad_and_value(func, argnums, has_aux)

    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        gradients, result = both(*arguments, **keywords)
        return (gradients, result[1]) if has_aux else gradients

    return differentiated


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The function's result, and a function that multiplies vectors of that form by its Jacobian."""
    call = _Call(func, primals, {}, tuple(range(len(primals))), has_aux)

    def product(cotangents: Any) -> Any:
        seeds = leaves(mapped(lambda _, seed: seed, call.outputs, cotangents))
        return _released(refilled(call.inputs, call.pull(leaves(call.outputs), seeds)))

    return _released(call.outputs), product, *call.aux


def jvp(func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """The function's result for a tuple of arguments, and its Jacobian times vectors of their form."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: Expected primals to be a tuple, but got {type(primals).__name__}")
    call = _Call(func, primals, {}, tuple(range(len(primals))), has_aux)
    outputs, vectors = leaves(call.outputs), leaves(mapped(lambda _, vector: vector, primals, tangents))
    if strict and not all(each.requires_grad for each in outputs):
        raise RuntimeError("jvp(strict=True): an output of the function is independent of the inputs")
    # Backward is linear in its seeds, so its own backward is the transposed map.
    seeds = [each.new_zeros(each.shape, requires_grad=True) for each in outputs]
    _spend(seeds)
    products = _pull(_pull(outputs, leaves(call.inputs), seeds, True), seeds, vectors, call.records(vectors))
    return _released(call.outputs), _released(refilled(call.outputs, products)), *call.aux


def jacrev(
    func: _Function, argnums: _Positions = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function that gives the Jacobian of each output for each input, by a backward pass for each element."""

    def differentiated(*arguments: Any, **keywords: Any) -> Any:
        call = _Call(func, arguments, keywords, argnums, has_aux)
        inputs = leaves(call.inputs)

        def blocks(output: Tensor) -> Any:
            with enable_grad():
                elements = output.reshape(-1).unbind()
            rows = [call.pull([each], [each.new_ones(())]) for each in elements]
            parts = [stack(column) for column in zip(*rows, strict=True)] or [each.new_zeros(0) for each in inputs]
            shaped = [part.view(output.shape + each.shape) for part, each in zip(parts, inputs, strict=True)]
            return refilled(call.inputs, shaped)

        jacobians = _released(mapped(blocks, call.outputs))
        return (jacobians, *call.aux) if has_aux else jacobians

    return differentiated


def jacfwd(func: _Function, argnums: _Positions = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """`jacrev`, as there is no forward mode."""
    return jacrev(func, argnums, has_aux=has_aux)


def hessian(func: _Function, argnums: _Positions = 0) -> _Function:
    """A function that gives the Jacobian of the Jacobian."""
    return jacrev(jacrev(func, argnums), argnums)
