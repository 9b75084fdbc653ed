"""What TorchScript makes of the arguments that Python passes to a function: values of their annotated types."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import textwrap
import types
import typing
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from rushlight.plugin._device import Device

_inside = ContextVar("inside a scripted function", default=False)


def converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, given converted copies of its arguments. Scripted callers pass theirs as they are."""
    signature = inspect.signature(function)
    kinds = functools.cache(lambda: _annotations(function, list(signature.parameters)))

    @functools.wraps(function)
    def scripted(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        passed = set(bound.arguments) if _inside.get() else ()
        bound.apply_defaults()
        for name in kinds().keys() - passed:
            value = bound.arguments[name]
            try:
                bound.arguments[name] = _converted(value, kinds()[name])
            except (TypeError, ValueError) as error:
                raise RuntimeError(
                    f"{function.__name__}() Expected a value of type '{inspect.formatannotation(kinds()[name])}' for "
                    f"argument '{name}' but instead found type '{type(value).__name__}'."
                ) from error
        token = _inside.set(True)
        try:
            return function(*bound.args, **bound.kwargs)
        finally:
            _inside.reset(token)

    return scripted


def _annotations(function: Callable[..., Any], names: list[str]) -> dict[str, Any]:
    """The types of the parameters, as far as they can be resolved. TorchScript knows typing's names unimported."""
    written = inspect.get_annotations(function) or dict(zip(names[::-1], _commented(function)[::-1], strict=False))
    scope, found = vars(typing) | inspect.unwrap(function).__globals__, {}
    for name in written.keys() & names:
        with contextlib.suppress(NameError):
            found[name] = eval(written[name], scope) if isinstance(written[name], str) else written[name]
    return found


def _commented(function: Callable[..., Any]) -> list[str]:
    """The parameters' types in a comment such as `# type: (Tensor, float) -> Tensor`."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function)), type_comments=True).body[0]
        if not (isinstance(definition, ast.FunctionDef) and definition.type_comment):
            return []
        inline = [each.type_comment for each in definition.args.args if each.type_comment]
        return inline or list(map(ast.unparse, ast.parse(definition.type_comment, mode="func_type").argtypes))
    except (OSError, SyntaxError):  # it has no source, or none that stands alone
        return []


def _converted(value: Any, kind: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind in (bool, int, float, complex):
        if isinstance(value, str) or (kind is int and isinstance(value, float)):
            raise TypeError(f"{value!r} is no {kind.__name__}")
        return kind(value)
    if kind is Device:
        return Device(value)
    if origin in (typing.Union, types.UnionType):
        options = [each for each in parts if each is not types.NoneType]
        return value if value is None or len(options) > 1 else _converted(value, options[0])
    if origin is list and parts:
        return [_converted(item, parts[0]) for item in value]
    if origin is dict and parts:
        return {_converted(key, parts[0]): _converted(item, parts[1]) for key, item in dict(value).items()}
    if origin is tuple and parts and ... not in parts:
        return tuple(_converted(*pair) for pair in zip(value, parts, strict=True))
    if isinstance(kind, type) and hasattr(kind, "_fields") and (fields := typing.get_type_hints(kind)):
        return kind(*(_converted(*pair) for pair in zip(value, fields.values(), strict=True)))
    return value
