"""What users call: a definition behind NumPy's names for its parameters, `out=`, and errors that name the argument."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

from rushlight._autograd.recording import recording, requires_grad
from rushlight._base.dtypes import DType
from rushlight._base.promotion import can_cast
from rushlight._dispatch.planning import same_device
from rushlight._dispatch.running import write
from rushlight._tensor import Tensor
from rushlight._tensor.modes import DECLINED, ask_overrides, audience, intercept

Out = bool | Literal["sets dtype"] | Callable[[str, Tensor, Tensor, Sequence[Any]], None]
"""Whether an op takes `out=`; or, if it is strict about that, a check of `(name, out, result, arguments)`.

With "sets dtype", the dtype of `out` is the default of the op's keyword `dtype`, and so what it accumulates in.
"""

# The names that NumPy gives to the same parameters.
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "a": "input", "x": "input", "x1": "input", "x2": "other"}


def public_form(
    definition: Callable[..., Any], name: str, call: Callable[..., Any] | None = None, *, out: Out = False
) -> Callable[..., Any]:
    """Arguments are examined only once a call has failed, so that a right one pays nothing."""
    call = call or definition
    form = _Keywords(definition, name, call, out)
    special = form.special

    def checked(*arguments: Any, **keywords: Any) -> Any:
        if audience and (result := intercept(checked, arguments, keywords)) is not DECLINED:
            return result
        try:
            if arguments and not isinstance(arguments[0], Tensor) and form.needs_tensor:
                raise TypeError
            if not keywords:
                return call(*arguments)
            return call(*arguments, **keywords) if special.isdisjoint(keywords) else form.run(arguments, keywords)
        except (TypeError, AttributeError):
            if (result := ask_overrides(checked, arguments, keywords)) is not DECLINED:
                return result
            _blame_argument(name, definition, arguments, keywords)
            raise

    functools.update_wrapper(checked, definition, updated=())
    checked.__module__, checked.__name__, checked.__qualname__ = "rushlight", name, name  # where pickle finds it
    return checked


class _Keywords:
    """The keywords that a public form takes although its definition does not."""

    def __init__(self, definition: Callable[..., Any], name: str, call: Callable[..., Any], out: Out) -> None:
        self._definition, self._name, self._call, self._out = definition, name, call, out
        code = inspect.unwrap(definition).__code__
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._variadic = code.co_varnames[len(named)] if code.co_flags & inspect.CO_VARARGS else ""
        known = (*named, self._variadic)
        self._synonyms = {other: own for other, own in _SYNONYMS.items() if own in known and other not in named}
        self.special = {*self._synonyms, "into", self._variadic, "out" if out else ""}
        self._takes_options = "options" in code.co_varnames
        # A definition that is made from a signature takes its operands by position, under names of its own.
        self._by_position = (
            named[: code.co_argcount] if definition.__code__.co_posonlyargcount > code.co_posonlyargcount else ()
        )
        self.special.update(self._by_position)

    @functools.cached_property
    def needs_tensor(self) -> bool:
        """Whether the first parameter takes nothing but a tensor."""
        first = next(iter(signature_of(self._definition).parameters.values()), None)
        return first is not None and first.kind <= first.POSITIONAL_OR_KEYWORD and first.annotation is Tensor

    def run(self, arguments: tuple[Any, ...], given: dict[str, Any]) -> Any:
        if "into" in given:
            raise TypeError(f"{self._name}() got an unexpected keyword argument 'into'")
        keywords = {self._synonyms.get(key, key): value for key, value in given.items()}
        arguments += (keywords.pop(self._variadic),) if self._variadic in keywords else ()
        for name in self._by_position[len(arguments) :]:
            if name not in keywords:
                raise TypeError(f"{self._name}() is missing the argument '{name}'")
            arguments += (keywords.pop(name),)
        destination = keywords.pop("out", None) if self._out else None
        if isinstance(destination, Tensor):
            is_factory = self._takes_options and not self.needs_tensor
            for field in ("dtype", "device") if is_factory else ("dtype",) * (self._out == "sets dtype"):
                if keywords.get(field) is None:
                    keywords[field] = getattr(destination._spec, field)
        result = self._call(*arguments, **keywords)
        if destination is None:
            return result
        if callable(self._out):
            several = isinstance(result, tuple) and isinstance(destination, (tuple, list))
            for target, part in zip(destination, result, strict=False) if several else [(destination, result)]:
                if isinstance(target, Tensor):
                    self._out(self._name, target, part, (*arguments, *keywords.values()))
        return _stored(self._name, result, destination)


def signature_of(definition: Callable[..., Any]) -> inspect.Signature:
    """With its annotations as types. That takes too long to be done for every op at start-up."""
    return inspect.signature(definition, eval_str=True)


def check_cast(result: DType, target: DType) -> None:
    """Refuse to write a result to a tensor of a lower category."""
    if not can_cast(result, target):
        raise RuntimeError(f"result type {result.name} can't be cast to the desired output type {target.name}")


def _blame_argument(
    name: str, definition: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> None:
    for position, parameter in enumerate(signature_of(definition).parameters.values()):
        given = position < len(arguments) and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if given or parameter.name in keywords:
            value = arguments[position] if given else keywords[parameter.name]
            wanted = parameter.annotation is Tensor or (parameter.annotation == Tensor | None and value is not None)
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
