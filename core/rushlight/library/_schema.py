"""An op's parameters, from a schema such as `(Tensor(a!) x, int n=1) -> Tensor`, or from a function's annotations."""

from __future__ import annotations

import ast
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from rushlight._base.dtypes import DType
from rushlight._tensor import Tensor
from rushlight.plugin._device import Device

_SCHEMA = re.compile(r"\s*([\w:.]*)\s*\((.*?)\)\s*->.*", re.DOTALL)
_PARAMETER = re.compile(r"(?P<type>.+?)\s+(?P<name>\w+)(?:\s*=\s*(?P<default>.+))?", re.DOTALL)
_COMMA = re.compile(r""",(?![^\[]*\])(?=(?:[^"']*["'][^"']*["'])*[^"']*$)""")  # outside brackets and quotes

_NAMES = {
    Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    DType: "ScalarType",
    Device: "Device",
}


class Schema(NamedTuple):
    """What a call is checked against."""

    name: str
    signature: inspect.Signature
    mutated: frozenset[str]
    """The parameters whose tensors the op writes to."""


def parsed(schema: str) -> Schema:
    """A schema's name, which may be empty, and its parameters."""
    if not (whole := _SCHEMA.fullmatch(schema)):
        raise ValueError(f"expected a schema such as 'name(Tensor x, int n=1) -> Tensor', but got {schema!r}")
    parameters, mutated, kind = [], set(), Parameter.POSITIONAL_OR_KEYWORD
    for text in filter(None, map(str.strip, _COMMA.split(whole[2]))):
        if text == "*":
            kind = Parameter.KEYWORD_ONLY  # type: ignore[assignment]
        elif found := _PARAMETER.fullmatch(text):
            default = Parameter.empty if found["default"] is None else _default(found["default"])
            parameters.append(Parameter(found["name"], kind, default=default))
            mutated |= {found["name"]} if "!" in found["type"] else set()
        else:
            raise ValueError(f"{text!r} is no parameter, in the schema {schema!r}")
    return Schema(whole[1], inspect.Signature(parameters), frozenset(mutated))


def _default(text: str) -> Any:
    import rushlight

    return value if isinstance(value := vars(rushlight).get(text), DType) else ast.literal_eval(text)


def inferred(function: Callable[..., Any], mutates_args: str | Iterable[str]) -> Schema:
    """A function's own parameters. `"unknown"` stands for all of them."""
    signature = inspect.signature(function)
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError(f"mutates_args must be a sequence of names or 'unknown', but got {mutates_args!r}")
    mutated = frozenset(signature.parameters if mutates_args == "unknown" else mutates_args)
    if strays := mutated - signature.parameters.keys():
        raise ValueError(f"{sorted(strays)} in mutates_args were not found in the custom op's signature")
    for each in signature.parameters.values():
        if each.annotation is each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise ValueError(f"infer_schema(func): Parameter {each.name} must be a single one with a type annotation")
    return Schema("", signature, mutated)


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The schema that a function's annotations spell."""
    _, signature, mutated = inferred(prototype_function, mutates_args)
    hints, parts = typing.get_type_hints(prototype_function), list[str]()
    for at, each in enumerate(signature.parameters.values()):
        parts += ["*"] * (each.kind is each.KEYWORD_ONLY and "*" not in parts)
        kind = _spelled(hints[each.name])
        kind = kind.replace("Tensor", f"Tensor(a{at}!)") if each.name in mutated else kind
        default = f'"{each.default}"' if isinstance(each.default, str) else str(each.default).removeprefix("torch.")
        parts.append(f"{kind} {each.name}" + ("" if each.default is each.empty else f"={default}"))
    return f"{op_name or ''}({', '.join(parts)}) -> {_spelled(hints.get('return', types.NoneType))}"


def _spelled(hint: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is types.NoneType or origin is tuple:
        return f"({', '.join(map(_spelled, parts))})"
    if origin in (list, Sequence):
        return f"{_spelled(parts[0])}[]"
    if origin in (typing.Union, types.UnionType):
        present = [each for each in parts if each is not types.NoneType]
        return (_spelled(present[0]) if len(present) == 1 else "Scalar") + "?" * (len(present) < len(parts))
    if hint not in _NAMES:
        raise ValueError(f"infer_schema(func): unsupported type {hint}")
    return _NAMES[hint]
