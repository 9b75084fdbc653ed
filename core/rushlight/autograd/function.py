"""Ops whose forward and backward functions users write."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

from rushlight._autograd.forward import Level, Tangents, follow, has_tangent
from rushlight._autograd.graph import Gradients, Node, set_history
from rushlight._autograd.mode import mode, unrecorded
from rushlight._autograd.recording import (
    begin_write,
    edge,
    needs_node,
    new_node,
    rebase,
    recording,
    requires_grad,
    save,
)
from rushlight._base import trees
from rushlight._base.dtypes import is_inexact
from rushlight._dispatch import batching, interpreters
from rushlight._dispatch.array import wrap
from rushlight._ops.shapes.batches import enter, leave
from rushlight._tensor import Tensor
from rushlight._tensor.attributes import all_fields

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx(Node):
    """What `forward` leaves for `backward`, and the node of its results. It takes any attribute."""

    _function: ClassVar[type[Function]]
    _to_save: Sequence[Tensor | None] = ()
    _for_forward: Sequence[Tensor | None] = ()
    _dirty: Sequence[Tensor] = ()
    _constant: Sequence[Tensor] = ()
    _materializes = True

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._is_tensor: list[bool] = []
        edges, needed = [], []
        for each in arguments:
            self._is_tensor.append(is_tensor := isinstance(each, Tensor))
            needed.append(is_tensor and requires_grad(each))
            if is_tensor:
                edges.append(edge(each))
        Node.__init__(self, None, edges, ())
        self.needs_input_grad = tuple(needed)
        """For each argument of `forward`, whether `backward` has to return its gradient."""

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors as `saved_tensors`, which are checked for changes and freed after use."""
        for position, each in enumerate(tensors):
            if each is not None and not isinstance(each, Tensor):
                kind = type(each).__name__
                raise TypeError(f"save_for_backward can only save variables, but argument {position} is of type {kind}")
        self._to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors as the `saved_tensors` of `jvp`."""
        self._for_forward = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(self._for_forward or self._unpacked())

    saved_variables = saved_tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Name the inputs that `forward` has changed in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Name the results that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Set whether `backward` gets zeros, as by default, or None for a result that no gradient has reached."""
        self._materializes = value

    def _connect(self, arguments: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        """The results as outputs of this node."""
        if self._dirty and not all(_among(each, arguments) and _among(each, results) for each in self._dirty):
            raise RuntimeError("Some elements marked as dirty during the forward method were not inputs and outputs")
        self._describe([each if isinstance(each, Tensor) else None for each in results])
        outputs = [self._output(result, position, arguments) for position, result in enumerate(results)]
        if self._to_save:
            # An input that is returned unchanged is still saved as the input.
            own = [each if _among(each, self._dirty) or not _among(each, arguments) else None for each in results]
            self._saved = [None if each is None else save(each, own) for each in self._to_save]
            self._holds_tensors = any(self._saved)
        return outputs

    def _follow(self, arguments: Sequence[Any], results: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Give the outputs their tangents, by the function's own rule."""
        own = {
            id(result): output for result, output in zip(results, outputs, strict=True) if not _among(result, arguments)
        }
        self._for_forward = [own.get(id(each), each) for each in self._for_forward]
        places = [
            at for at, each in enumerate(results) if isinstance(each, Tensor) and not _among(each, self._constant)
        ]

        def push(level: Level, tangents: Tangents) -> Tangents:
            given = [
                each.new_zeros(each.shape)
                if tangent is None and isinstance(each, Tensor) and self._materializes
                else tangent
                for each, tangent in zip(arguments, tangents, strict=True)
            ]
            returned = self._function.jvp(self, *given)
            found = returned if isinstance(returned, tuple) else (returned,)
            if len(found) != len(results):
                raise RuntimeError(
                    f"{self._function.__name__}.jvp returned {len(found)} tangents for {len(results)} outputs"
                )
            return [found[at] for at in places]

        follow([outputs[at] for at in places], arguments, push, written=True)

    def _output(self, result: Any, position: int, arguments: Sequence[Any]) -> Any:
        if not isinstance(result, Tensor):
            return result
        if _among(result, self._constant) or not is_inexact(result._spec.dtype):
            return result.detach() if requires_grad(result) else result
        if _among(result, self._dirty):
            begin_write(result, *arguments)
            result._storage.version += 1
            rebase(result, (self, position))
            return result
        output = wrap(Tensor, result._storage, result._spec, result._offset)
        set_history(output, self, position)
        if all_fields(result) and not _among(result, arguments):
            vars(output).update(vars(result))  # to its caller this is the object that `forward` made
        for each in arguments:
            if isinstance(each, Tensor) and each._storage is result._storage:
                base = output._base = each if each._base is None else each._base
                output._base_grad_fn, output._sealed = base._grad_fn, "was created inside a custom Function"
        return output

    def _apply(self, grads: list[Tensor | None], needed: Sequence[object]) -> Gradients:
        if self._materializes and _among(None, grads):
            like = next(grad for grad in grads if grad is not None)
            grads = [
                like.new_zeros(spec.shape, dtype=spec.dtype, device=spec.device) if grad is None and spec else grad
                for grad, spec in zip(grads, self._specs, strict=True)
            ]
        returned = self._function.backward(self, *grads)
        results, count = returned if isinstance(returned, (tuple, list)) else (returned,), len(self._is_tensor)
        if len(results) != count and (len(results) < count or any(extra is not None for extra in results[count:])):
            raise RuntimeError(
                f"function {self.name()} returned an incorrect number of gradients "
                f"(expected {count}, got {len(results)})"
            )
        gradients = []
        for position, is_tensor in enumerate(self._is_tensor):
            if (result := results[position]) is not None and not is_tensor:
                raise RuntimeError(
                    f"function {self.name()} returned a gradient different than None at position {position + 1}, but "
                    "the corresponding forward input was not a Variable"
                )
            if result is not None and not isinstance(result, Tensor):
                raise TypeError(f"{self.name()}: expected Variable or None (got {type(result).__name__})")
            if is_tensor:
                gradients.append(result)
        return gradients


def _among(item: object, items: Sequence[object]) -> bool:
    for each in items:  # noqa: SIM110 (several times as fast as a generator)
        if each is item:
            return True
    return False


class Function:
    """An op with its own gradient. Give a subclass static `forward` and `backward` methods, and call its `apply`.

    `forward(ctx, *inputs)` runs unrecorded. With a `setup_context(ctx, inputs, output)`, it takes no `ctx`.
    `backward(ctx, *grads)` gets a gradient for each result, and returns one, or None, for each input.
    `jvp(ctx, *tangents)` is its counterpart in forward mode.
    """

    generate_vmap_rule = False
    """It makes no difference: without a `vmap` of its own, a function's methods simply run on batched tensors."""

    _context: ClassVar[type[FunctionCtx]]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._context = type(f"{cls.__name__}Backward", (FunctionCtx,), {"_function": cls})

    @staticmethod
    def forward(*arguments: Any, **keywords: Any) -> Any:
        """Compute the results."""
        raise NotImplementedError("You must implement the forward function for custom autograd.Function.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Leave on `ctx` what `backward` needs."""
        raise NotImplementedError("setup_context is not implemented.")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Compute the gradients of the inputs."""
        raise NotImplementedError("You must implement the backward function for custom autograd.Function.")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Compute the tangents of the results."""
        raise NotImplementedError(
            "You must implement the jvp function for custom autograd.Function in forward mode AD."
        )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        """Compute the results for a whole batch, and say along which of their dimensions that lies."""
        raise NotImplementedError("vmap is not implemented.")

    @classmethod
    def apply(cls, *arguments: Any, **keywords: Any) -> Any:
        """Run `forward`, and record it."""
        takes_context = cls.setup_context is Function.setup_context
        if keywords or not (takes_context or _are_all_given(cls.forward, len(arguments))):
            bound = inspect.signature(cls.forward).bind(*[None] * takes_context, *arguments, **keywords)
            bound.apply_defaults()
            arguments, keywords = bound.args[takes_context:], bound.kwargs
        if cls.vmap is not Function.vmap and (level := _innermost_level(arguments)):
            return _by_vmap_rule(cls.vmap, level, arguments)
        context = cls._context(arguments)
        with unrecorded():
            result = cls.forward(*[context] * takes_context, *arguments, **keywords)
            if not takes_context:
                cls.setup_context(context, arguments, result)
        if not recording(*arguments):
            return result
        results = result if isinstance(result, tuple) else (result,)
        if needs_node(*arguments):
            outputs = tuple(context._connect(arguments, results))
        else:  # a result that is an input must not take over that input's tangent
            outputs = tuple(
                each.detach() if isinstance(each, Tensor) and not _among(each, context._dirty) else each
                for each in results
            )
        if mode.levels and any(isinstance(each, Tensor) and has_tangent(each) for each in arguments):
            context._follow(arguments, results, outputs)
        context._to_save = context._for_forward = context._dirty = context._constant = ()
        return outputs if isinstance(result, tuple) else outputs[0]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise RuntimeError(f"An autograd.Function is not called but applied: {type(self).__name__}.apply(...)")


def _are_all_given(function: Callable[..., Any], count: int) -> bool:
    """Whether so many positional arguments surely leave a function no default to take."""
    return (
        type(function) is FunctionType
        and function.__code__.co_argcount == count
        and not (function.__kwdefaults__ or hasattr(function, "__wrapped__"))
    )


class VmapInfo(NamedTuple):
    """What a rule for `vmap` is told of the call."""

    batch_size: int
    randomness: str


def _innermost_level(arguments: Sequence[Any]) -> batching.Level | None:
    levels = [
        level
        for each in trees.leaves(arguments)
        if isinstance(each, Tensor)
        for level in batching.batch_of(each._storage)
    ]
    return max(levels, key=lambda level: level.started, default=None)


def _by_vmap_rule(rule: Callable[..., Any], level: batching.Level, arguments: Sequence[Any]) -> Any:
    in_dims = trees.mapped(
        lambda each: 0 if isinstance(each, Tensor) and level in batching.batch_of(each._storage) else None, arguments
    )
    whole = trees.mapped(lambda each, dim: each if dim is None else leave(each, level, dim), arguments, in_dims)
    result, out_dims = interpreters.thread.apart_from(
        level, rule, VmapInfo(level.size, level.randomness), in_dims, *whole
    )
    outputs, structure = trees.flatten(result)
    pairs = zip(outputs, trees.broadcast(out_dims, structure), strict=True)
    return structure.unflatten(
        [each if dim is None or each is None else enter(each, level, dim % each.ndim) for each, dim in pairs]
    )


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not written in tensor ops, so that differentiating it raises."""

    def refuse(*_: Any) -> Gradients:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Any) -> Any:
        if mode.levels:
            refuse()
        with unrecorded():
            returned = fn(ctx, *grads)
        if not mode.grad:
            return returned
        results = [
            each if each is None else each.detach()
            for each in (returned if isinstance(returned, tuple) else [returned])
        ]
        for result in results:
            if result is not None and is_inexact(result._spec.dtype):
                set_history(result, new_node("Error", (result,), [(ctx, 0), *map(edge, grads)], refuse, ()))
        return tuple(results)

    return backward
