"""A custom op: its implementation for each type of device, and its rules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rushlight._autograd.mode import unrecorded
from rushlight._base import trees
from rushlight._base.dtypes import DType
from rushlight._ops.shapes.joining import stack
from rushlight._tensor import Tensor, modes
from rushlight.amp._casting import converted, is_autocast_enabled
from rushlight.amp.autocast_mode import autocast
from rushlight.autograd.function import Function
from rushlight.library._schema import Schema
from rushlight.plugin._device import Device, get_default_device

_Rule = Callable[..., Any]
DeviceTypes = str | Sequence[str] | None

OPERATORS: dict[str, CustomOpDef] = {}
"""By `namespace::name`, or `namespace::name.overload`."""


def registering(register: Callable[[_Rule], object], function: _Rule | None) -> Any:
    """Register a function; or without one, give the decorator that does."""

    def decorate(function: _Rule) -> _Rule:
        register(function)
        return function

    return decorate if function is None else decorate(function)


class CustomOpDef:
    """An op that autograd, `vmap` and the function modes take as a whole. Making one replaces any of its name."""

    def __init__(self, qualname: str, schema: Schema) -> None:
        namespace, separator, name = qualname.partition("::")
        if not (separator and namespace.isidentifier() and name.replace(".", "_", 1).isidentifier()):
            raise ValueError(f"the name of an op must have the form 'namespace::name', but got {qualname!r}")
        self._qualname, self._schema, self.__name__ = qualname, schema, name
        self._kernels: dict[str | None, _Rule] = {}
        """By type of device, or under None for any but `meta`."""
        self._composite: _Rule | None = None
        """An implementation in other ops, whose rules it inherits."""
        self._backward: _Rule | None = None
        self._setup_context: _Rule | None = None
        self._vmap: _Rule | None = None
        self._autocast: dict[str, DType] = {}
        OPERATORS[qualname] = self

    def register_kernel(self, device_types: DeviceTypes, fn: _Rule | None = None, /) -> Any:
        """Implement the op for some types of device, or with None for all."""
        names = [device_types] if device_types is None or isinstance(device_types, str) else device_types
        return registering(lambda fn: self._kernels.update(dict.fromkeys(names, fn)), fn)

    def register_fake(self, fn: _Rule, /) -> _Rule:
        """Say what the results look like, for tensors on `meta`."""
        return self.register_kernel("meta", fn)  # type: ignore[no-any-return]

    def register_autograd(self, backward: _Rule, /, *, setup_context: _Rule | None = None) -> None:
        """Give the op the `backward` and `setup_context` of an `autograd.Function`."""
        if self._schema.mutated:
            raise RuntimeError(f"Cannot register autograd formula for non-functional operator {self._qualname}")
        self._backward, self._setup_context = backward, setup_context

    def register_vmap(self, func: _Rule | None = None) -> Any:
        """Give the op a rule `(info, in_dims, *args) -> (outputs, out_dims)`. By default `vmap` loops."""
        return registering(functools.partial(setattr, self, "_vmap"), func)

    def register_autocast(self, device_type: str, cast_inputs: DType) -> None:
        """Inside `autocast` for a type of device, run the op outside it, on inputs of a dtype."""
        self._autocast[device_type] = cast_inputs

    @contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """Inside this context, unless `enabled`, a type of device takes the general implementation."""
        hidden = {} if enabled or device_type not in self._kernels else {device_type: self._kernels.pop(device_type)}
        try:
            yield
        finally:
            self._kernels.update(hidden)

    @property
    def default(self) -> CustomOpDef:
        """The overload without a name, which this is."""
        return self

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator_named, (self._qualname,)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        for ask in modes.intercept, modes.ask_overrides:
            if (result := ask(self, arguments, keywords)) is not modes.DECLINED:
                return result
        try:
            bound = self._schema.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise RuntimeError(f"{self._qualname}(): {error}") from None
        bound.apply_defaults()
        device = _device_of(bound).type
        if device in self._autocast and is_autocast_enabled(device):
            with autocast(device, enabled=False):
                return self(*converted(bound.args, {device: self._autocast[device]}), **bound.kwargs)
        if self._composite and device not in self._kernels:
            return self._composite(*bound.args, **bound.kwargs)
        call = _Call(self, bound, device)
        outputs = _Applied.apply(call, *call.leaves)
        return call.results.unflatten(outputs)


def operator_named(qualname: str) -> CustomOpDef:
    """The op that has been defined under a name."""
    if qualname not in OPERATORS:
        raise RuntimeError(f"operator {qualname} does not exist")
    return OPERATORS[qualname]


def _device_of(bound: inspect.BoundArguments) -> Device:
    """That of the tensors, among which any other outranks the CPU; or else the one that is named."""
    devices = [each.device for each in trees.leaves(dict(bound.arguments)) if isinstance(each, Tensor)]
    named = bound.arguments.get("device") or get_default_device()
    return max(devices, key=lambda each: each.type != "cpu") if devices else Device(named)


class _Call:
    """A call with its arguments as flat leaves, as a `Function` takes them."""

    def __init__(self, op: CustomOpDef, bound: inspect.BoundArguments, device: str) -> None:
        self.op, self.keywords, self._device = op, bound.kwargs, device
        self.leaves, self.inputs = trees.flatten(
            bound.args, lambda value: isinstance(value, list | tuple) and _no_tensors(value)
        )
        self.results: trees.TreeSpec

    def run(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        op, arguments = self.op, self.inputs.unflatten(leaves)
        kernel = op._kernels.get(self._device, None if self._device == "meta" else op._kernels.get(None))
        if kernel is None and not (self._device == "meta" and op._schema.mutated):
            wanted = "fake impl" if self._device == "meta" else f"kernel for '{self._device}'"
            raise NotImplementedError(f"There was no {wanted} registered for {op._qualname}")
        with unrecorded():
            result = kernel and kernel(*arguments, **self.keywords)
        given = op._schema.signature.bind(*arguments, **self.keywords).arguments
        for each in trees.leaves([given[name] for name in op._schema.mutated]):
            if isinstance(each, Tensor):
                each._storage.version += 1
        return self.flat(result)

    def flat(self, result: Any) -> tuple[Any, ...]:
        outputs, self.results = trees.flatten(result)
        return tuple(outputs)


def _no_tensors(values: Sequence[Any]) -> bool:
    return bool(values) and not any(isinstance(each, Tensor) for each in trees.leaves(values))


class _Applied(Function):
    @staticmethod
    def forward(call: _Call, *leaves: Any) -> Any:
        return call.run(leaves)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], call: _Call, *leaves: Any) -> tuple[Any, Any]:
        op, arguments, dims = call.op, call.inputs.unflatten(leaves), call.inputs.unflatten(in_dims[1:])
        if op._vmap:
            result, out_dims = op._vmap(info, dims, *arguments, **call.keywords)
            return call.flat(result), tuple(trees.broadcast(out_dims, call.results))
        if op._schema.mutated or not info.batch_size:
            raise RuntimeError(f"vmap: {op._qualname} needs register_vmap, to write to a batch or to take an empty one")

        def sample(at: int) -> Any:
            return trees.mapped(lambda each, dim: each if dim is None else each[at], arguments, dims)

        rows = [call.flat(op(*sample(at), **call.keywords)) for at in range(info.batch_size)]
        return tuple(map(stack, zip(*rows, strict=True))), 0

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        call, *leaves = inputs
        ctx._shape = call.op, call.inputs, call.results
        ctx._wanted, ctx.needs_input_grad = ctx.needs_input_grad, call.inputs.unflatten(ctx.needs_input_grad[1:])
        if call.op._setup_context and any(ctx._wanted):
            extra = {"keyword_only_inputs": call.keywords} if call.keywords else {}
            call.op._setup_context(
                ctx=ctx, inputs=call.inputs.unflatten(leaves), output=call.results.unflatten(output), **extra
            )

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        op, inputs, results = ctx._shape
        if op._backward is None:
            raise RuntimeError(
                f"Trying to backward through {op._qualname} but no autograd formula was registered. Please use "
                "register_autograd to add one."
            )
        given = results.unflatten(grads)
        returned = op._backward(ctx, *(given if results.type is tuple else (given,)))
        return None, *trees.broadcast(returned if isinstance(returned, tuple) else (returned,), inputs)
