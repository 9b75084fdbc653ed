"""The ways to define an op and to add to it: from a Python function, or from a schema and a dispatch key."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._base.dtypes import DType
from rushlight.library._operator import OPERATORS, CustomOpDef, DeviceTypes, operator_named, registering
from rushlight.library._schema import inferred, parsed

_Rule = Callable[..., Any]
_Op = str | CustomOpDef

_INHERITING = ("", "CompositeImplicitAutograd")
_GENERAL = ("default", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def custom_op(
    name: str,
    fn: _Rule | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """Make the op `namespace::name` of a function, whose annotations stand in for a `schema`."""
    if fn is None:
        return lambda fn: custom_op(name, fn, mutates_args=mutates_args, device_types=device_types, schema=schema)
    op = CustomOpDef(name, inferred(fn, mutates_args) if schema is None else parsed(schema))
    op.register_kernel(device_types, fn)
    return functools.update_wrapper(op, fn, assigned=("__doc__", "__module__"), updated=())


def _op(op: _Op) -> CustomOpDef:
    return op if isinstance(op, CustomOpDef) else operator_named(op)


def register_kernel(op: _Op, device_types: DeviceTypes, func: _Rule | None = None, /, *, lib: object = None) -> Any:
    """`CustomOpDef.register_kernel`."""
    return _op(op).register_kernel(device_types, func)


def register_fake(op: _Op, func: _Rule | None = None, /, *, lib: object = None, allow_override: bool = False) -> Any:
    """`CustomOpDef.register_fake`."""
    return registering(_op(op).register_fake, func)


impl_abstract = register_fake


def register_autograd(op: _Op, backward: _Rule, /, *, setup_context: _Rule | None = None, lib: object = None) -> None:
    """`CustomOpDef.register_autograd`."""
    _op(op).register_autograd(backward, setup_context=setup_context)


def register_vmap(op: _Op, func: _Rule | None = None, /, *, lib: object = None) -> Any:
    """`CustomOpDef.register_vmap`."""
    return _op(op).register_vmap(func)


def register_autocast(op: _Op, device_type: str, cast_inputs: DType, /, *, lib: object = None) -> None:
    """`CustomOpDef.register_autocast`."""
    _op(op).register_autocast(device_type, cast_inputs)


def define(qualname: str, schema: str, *, lib: object = None, tags: object = ()) -> None:
    """Declare the op `namespace::name`, for `impl` to implement."""
    if qualname in OPERATORS:
        raise RuntimeError(f"Tried to register an operator ({qualname}) with the same name multiple times")
    CustomOpDef(qualname, parsed(schema))


def impl(qualname: str | Library, types: Any, func: Any = None, *, lib: object = None) -> Any:
    """Implement an op for types of device or dispatch keys. `impl(library, name, key)` is a decorator too."""
    if isinstance(qualname, Library):
        return registering(lambda fn: qualname.impl(types, fn, func or ""), None)
    keys = [types] if isinstance(types, str) else types

    def register(fn: _Rule) -> None:
        for key in keys:
            _implement(operator_named(qualname), key, fn)

    return registering(register, func)


def _implement(op: CustomOpDef, key: str, fn: _Rule) -> None:
    if key in _INHERITING:
        op._composite = fn
    elif key.startswith(("Autograd", "Autocast", "FuncTorch", "Functionalize", "Python")):
        raise NotImplementedError(f"the dispatch key {key} is not supported by rushlight; see register_autograd")
    else:
        op.register_kernel(None if key in _GENERAL else key.lower(), fn)


class Library:
    """A namespace to define ops in, by schemas."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Unsupported kind: {kind}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._defined: list[str] = []

    def define(self, schema: str, alias_analysis: str = "", *, tags: object = ()) -> str:
        """Declare the op that a schema names, and return that name."""
        name = parsed(schema).name.rpartition("::")[2]
        define(f"{self.ns}::{name}", schema)
        self._defined.append(f"{self.ns}::{name}")
        return name

    def impl(self, op_name: _Op, fn: _Rule, dispatch_key: str = "", *, allow_override: bool = False) -> None:
        """Implement an op for a dispatch key, by default the library's."""
        if self.ns == "aten":
            raise NotImplementedError("replacing a built-in op is not supported by rushlight; write a backend instead")
        op = _op(f"{self.ns}::{op_name.rpartition('::')[2]}" if isinstance(op_name, str) else op_name)
        _implement(op, dispatch_key or self.dispatch_key, fn)

    def _destroy(self) -> None:
        while self._defined:
            del OPERATORS[self._defined.pop()]
