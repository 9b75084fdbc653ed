"""Derives an op's function, method, in-place method, `out=` form, aliases and operators from its one definition.

The decorators return the definition itself, which is what other ops call. Its name, without a leading
underscore, is the op's: `_sum` defines `sum` and leaves the built-in alone.

A definition may take a keyword `into`: a tensor to write its result to, which spares the in-place
method a temporary. Users never see that parameter.
"""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast, overload

import numpy as np

from rushlight._autograd.recording import begin_write, edge, rebase, recording, requires_grad
from rushlight._define.interception import DECLINED, ask_overrides, intercept, interceptors
from rushlight._dispatch.planning import same_device
from rushlight._dispatch.running import may_alias, write
from rushlight._dispatch.transfer import from_host
from rushlight._dtypes import DType
from rushlight._exports import public_module
from rushlight._formats import MemoryFormat
from rushlight._promotion import as_number, can_cast
from rushlight._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

Out = bool | Literal["sets dtype"] | Callable[[str, Tensor, Tensor, Sequence[Any]], None]
"""Whether an op takes `out=`; or, if it is strict about that, a check of `(name, out, result, arguments)`.

With "sets dtype", the dtype of `out` is the default of the op's keyword `dtype`, and so what it accumulates in.
"""

# The names that NumPy gives to the same parameters.
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "a": "input", "x": "input", "x1": "input", "x2": "other"}


class Form(NamedTuple):
    """A public way to call an op, and what the stub generator needs to know of it."""

    call: Any
    definition: Callable[..., Any]
    out: Out = False


FUNCTIONS: dict[str, Form] = {}
METHODS: dict[str, Form] = {}


def register_function(name: str, form: Form) -> None:
    """Offer `rushlight.<name>`."""
    assert name not in FUNCTIONS, f"the function {name} is defined twice"
    FUNCTIONS[name] = form


def register_method(name: str, form: Form) -> None:
    """Offer `Tensor.<name>`."""
    assert name not in METHODS, f"Tensor.{name} is defined twice"
    METHODS[name] = form
    setattr(Tensor, name, form.call)


class _Registrar:
    """A decorator, with or without arguments, that offers a definition as a function, a method or both."""

    def __init__(self, *, function: bool, method: bool) -> None:
        self._function, self._method = function, method

    @overload
    def __call__(self, definition: _Function, /) -> _Function: ...
    @overload
    def __call__(
        self, *, name: str = "", aliases: str = "", inplace: bool = False, out: Out = False
    ) -> Callable[[_Function], _Function]: ...
    def __call__(self, definition: Any = None, /, **options: Any) -> Any:
        return functools.partial(self._offer, **options) if definition is None else self._offer(definition)

    def _offer(
        self, definition: _Function, name: str = "", aliases: str = "", inplace: bool = False, out: Out = False
    ) -> _Function:
        name = name or _name_of(definition)
        for each in (name, *aliases.split()):
            form = Form(_checked(definition, each, out=out), definition, out)
            if self._function:
                register_function(each, form)
            else:
                form.call.__qualname__ = f"Tensor.{each}"
            if self._method:
                register_method(each, Form(definition if each.startswith("_") else form.call, definition))
            if inplace:
                in_place = _checked(definition, f"{each}_", _in_place(definition))
                in_place.__qualname__ = f"Tensor.{each}_"
                register_method(f"{each}_", Form(in_place, definition))
        return definition


op: _Registrar = _Registrar(function=True, method=True)
function: _Registrar = _Registrar(function=True, method=False)
method: _Registrar = _Registrar(function=False, method=True)


def public(name: str = "", *, out: Out = False) -> Callable[[_Function], _Function]:
    """The function that a namespace such as `linalg` exports, from its definition. It is registered nowhere."""
    module = public_module(sys._getframe(1).f_globals["__name__"])

    def decorate(definition: _Function) -> _Function:
        checked = _checked(definition, name or _name_of(definition), out=out)
        checked.__module__ = module
        return cast("_Function", checked)

    return decorate


def attribute(getter: _Function, setter: Callable[[Tensor, Any], None] | None = None) -> _Function:
    """Offer a definition as a property of Tensor."""
    register_method(_name_of(getter), Form(property(getter, setter), getter))
    return getter


def mutating(
    *, copying: _Registrar = op, out: Out = False, memory_format: MemoryFormat | None = None
) -> Callable[[_Function], _Function]:
    """Offer a definition such as `scatter_`, which writes to its first argument, and `scatter`, which clones that."""

    def decorate(definition: _Function) -> _Function:
        @functools.wraps(definition)
        def on_a_clone(input: Tensor, *arguments: Any, **keywords: Any) -> Any:
            return definition(input.clone(memory_format=memory_format), *arguments, **keywords)

        copying(name=_name_of(definition).removesuffix("_"), out=out)(on_a_clone)
        return method(definition)

    return decorate


def operators(
    name: str,
    definition: Callable[..., Tensor],
    *,
    variants: str = "r i",
    reflected: Callable[..., Tensor] | None = None,
) -> None:
    """Offer a binary op as `__<name>__`, and as its reflected (`r`) and augmented (`i`) variants."""

    def swapped(self: Tensor, other: Any) -> Tensor:
        if not isinstance(self, Tensor):
            raise TypeError(f"__r{name}__() must be called on a Tensor, not on {type(self).__name__}")
        return reflected(self, other) if reflected else definition(other, self)

    calls = {"": definition, "r": swapped, "i": _in_place(definition)}
    for prefix in ("", *variants.split()):
        operator = _operator(f"__{prefix}{name}__", calls[prefix])
        register_method(f"__{prefix}{name}__", Form(operator, operator))


def check_cast(result: DType, target: DType) -> None:
    """Refuse to write a result to a tensor of a lower category."""
    if not can_cast(result, target):
        raise RuntimeError(f"result type {result.name} can't be cast to the desired output type {target.name}")


def _name_of(definition: Callable[..., Any]) -> str:
    name = definition.__name__
    return name if name.startswith("__") else name.removeprefix("_")


def _operator(name: str, call: Callable[..., Tensor]) -> Callable[[Tensor, Any], Tensor]:
    def operator(self: Tensor, other: Any) -> Tensor:
        if interceptors and (result := intercept(operator, (self, other), {})) is not DECLINED:
            return result  # type: ignore[no-any-return]
        try:
            return call(self, other)
        except (TypeError, AttributeError):
            if isinstance(other, Tensor) or as_number(other) is not None:
                raise
        if isinstance(other, np.ndarray):
            return call(self, from_host(Tensor, other.astype(other.dtype.newbyteorder("=")), self._spec.device))
        result = ask_overrides(operator, (self, other), {})
        return NotImplemented if result is DECLINED else result

    operator.__name__ = operator.__qualname__ = name
    return operator


def _checked(
    definition: Callable[..., Any], name: str, call: Callable[..., Any] | None = None, *, out: Out = False
) -> Callable[..., Any]:
    """What users call. Arguments are examined only once a call has failed, so that a right one pays nothing."""
    call = call or definition
    code = inspect.unwrap(definition).__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    variadic = code.co_varnames[len(named)] if code.co_flags & inspect.CO_VARARGS else None
    synonyms = {other: own for other, own in _SYNONYMS.items() if own in (*named, variadic) and other not in named}
    special = {*synonyms, "into", variadic, *(["out"] if out else [])}
    needs_tensor = code.co_argcount > 0 and definition.__annotations__.get(named[0]) == "Tensor"
    is_factory = not needs_tensor and "options" in code.co_varnames

    def checked(*arguments: Any, **keywords: Any) -> Any:
        if interceptors and (result := intercept(checked, arguments, keywords)) is not DECLINED:
            return result
        try:
            if needs_tensor and arguments and not isinstance(arguments[0], Tensor):
                raise TypeError
            if not keywords:
                return call(*arguments)
            if special.isdisjoint(keywords):
                return call(*arguments, **keywords)
            if "into" in keywords:
                raise TypeError(f"{name}() got an unexpected keyword argument 'into'")
            destination = keywords.pop("out", None) if out else None
            keywords = {synonyms.get(key, key): value for key, value in keywords.items()}
            arguments += (keywords.pop(variadic),) if variadic in keywords else ()
            if is_factory and isinstance(destination, Tensor):
                given = {key: value for key, value in keywords.items() if value is not None}
                keywords = {"dtype": destination._spec.dtype, "device": destination._spec.device, **given}
            if out == "sets dtype" and isinstance(destination, Tensor) and keywords.get("dtype") is None:
                keywords["dtype"] = destination._spec.dtype
            result = call(*arguments, **keywords)
            if callable(out):
                pairs = [(destination, result)]
                if isinstance(result, tuple) and isinstance(destination, (tuple, list)):
                    pairs = list(zip(destination, result, strict=False))
                for target, part in pairs:
                    if isinstance(target, Tensor):
                        out(name, target, part, (*arguments, *keywords.values()))
            return result if destination is None else _stored(name, result, destination)
        except (TypeError, AttributeError):
            if (result := ask_overrides(checked, arguments, keywords)) is not DECLINED:
                return result
            _blame_argument(name, definition, arguments, keywords)
            raise

    functools.update_wrapper(checked, definition, updated=())
    checked.__module__, checked.__name__, checked.__qualname__ = "rushlight", name, name  # where pickle finds it
    return checked


def _blame_argument(
    name: str, definition: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    for position, parameter in enumerate(inspect.signature(definition).parameters.values()):
        given = position < len(arguments) and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if given or parameter.name in keywords:
            value = arguments[position] if given else keywords[parameter.name]
            wanted = parameter.annotation == "Tensor" or (parameter.annotation == "Tensor | None" and value is not None)
            if wanted and not isinstance(value, Tensor):
                where = f" (position {position + 1})" if given else ""
                raise TypeError(
                    f"{name}(): argument '{parameter.name}'{where} must be Tensor, not {type(value).__name__}"
                ) from None


def _stored(name: str, result: Any, out: Any) -> Any:
    """`out`, resized and filled with the result."""
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{name}(): argument 'out' must be a tuple of {len(result)} Tensors")
        return type(result)(_stored(name, part, target) for part, target in zip(result, out, strict=True))
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}(): argument 'out' must be Tensor, not {type(out).__name__}")
    if result._grad_fn is not None or recording(out):
        raise RuntimeError(
            f"{name}(): functions with out=... arguments don't support automatic differentiation, but one of the "
            "arguments requires grad."
        )
    check_cast(result._spec.dtype, out._spec.dtype)
    same_device((result._spec.device, out._spec.device))
    if out._spec.shape != result._spec.shape:
        if out._spec.numel:
            shapes = f"{list(out._spec.shape)} to {list(result._spec.shape)}"
            warnings.warn(f"{name}(): an output with one or more elements was resized, from {shapes}", stacklevel=3)
        out.resize_(result._spec.shape)
    write("copy", out, result)
    return out.requires_grad_() if requires_grad(result) and result._base is None else out


def _in_place(definition: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def directly(input: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        return definition(input, *arguments, into=input, **keywords)

    def by_a_temporary(input: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        if not begin_write(input, *arguments, *keywords.values()):
            return _overwritten(input, definition(input, *arguments, **keywords))

        def preserved(value: Any) -> Any:  # the graph may save what the write is about to destroy
            return value.clone() if isinstance(value, Tensor) and may_alias(value, input) else value

        keywords = {key: preserved(value) for key, value in keywords.items()}
        return _overwritten(input, definition(*map(preserved, (input, *arguments)), **keywords))

    return directly if "into" in (definition.__kwdefaults__ or ()) else by_a_temporary


def _overwritten(target: Tensor, result: Tensor) -> Tensor:
    check_cast(result._spec.dtype, target._spec.dtype)
    if result._spec.shape != target._spec.shape:
        shapes = list(target._spec.shape), list(result._spec.shape)
        raise RuntimeError(f"output with shape {shapes[0]} doesn't match the broadcast shape {shapes[1]}")
    write("copy", target, result)
    if recording(result) and (source := edge(result.to(target._spec.dtype))):
        rebase(target, source)
    return target
