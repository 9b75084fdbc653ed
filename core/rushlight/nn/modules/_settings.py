"""How a layer declares its settings and its printed form.

@settings
class LeakyReLU(Module):
    negative_slope: float = 0.01
    inplace: bool = False

    extra_repr = printed("negative_slope", inplace=False)
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast, dataclass_transform, get_origin

from rushlight.nn.modules.module import Module

_Layer = TypeVar("_Layer", bound=type[Module])


def printed(*always: str | Callable[[Any], str], **unless: object) -> Callable[[Any], str]:
    """An `extra_repr`: the positional items, and then each keyword whose attribute differs from the value given.

    An item is a name, shown as `name=value`; a template over attributes, such as `"{num_features}"` or
    `"mode={mode!r}"`; or a function of the layer, which gives "" to show nothing.
    """

    def shown(layer: Module, item: str | Callable[[Any], str]) -> str:
        if callable(item):
            return item(layer)
        return f"{item}={getattr(layer, item)}" if item.isidentifier() else item.replace("{", "{0.").format(layer)

    def extra_repr(layer: Module) -> str:
        items = [*always, *(name for name, usual in unless.items() if getattr(layer, name) != usual)]
        return ", ".join(filter(None, (shown(layer, item) for item in items)))

    return extra_repr


def has_bias(layer: Module) -> str:
    """The item `bias=True` or `bias=False`."""
    return f"bias={layer.bias is not None}"


@dataclass_transform(eq_default=False)
def settings(cls: _Layer) -> _Layer:
    """Give a layer an `__init__` that stores its annotated fields, after those of a base with settings, as attributes.

    That ends by calling `__post_init__`, if there is one. Unless the layer has or inherits an `extra_repr` of its
    own making, it prints every field.
    """
    fields: dict[str, inspect.Parameter] = dict(getattr(cls, "_settings", {}))
    for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
        if cast("object", get_origin(annotation)) is not ClassVar:
            default = vars(cls).get(name, inspect.Parameter.empty)
            fields[name] = inspect.Parameter(
                name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation
            )
            if name in vars(cls):
                delattr(cls, name)  # it would hide a parameter or buffer of that name
    signature = inspect.Signature([inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY), *fields.values()])

    def __init__(self: Module, /, *arguments: Any, **keywords: Any) -> None:
        try:
            bound = signature.bind(self, *arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}.__init__(): {error}") from None
        Module.__init__(self)
        for name, field in fields.items():
            setattr(self, name, bound.arguments.get(name, field.default))
        if hasattr(cls, "__post_init__"):
            self.__post_init__()

    vars(__init__)["__signature__"] = signature
    __init__.__annotations__ = {name: field.annotation for name, field in fields.items()}
    members = {"__init__": __init__, "_settings": fields}
    if cls.extra_repr is Module.extra_repr:
        members["extra_repr"] = _every_field
    for name, member in members.items():
        setattr(cls, name, member)
    return cls


def _every_field(layer: Module) -> str:
    return printed(*layer._settings)(layer)
