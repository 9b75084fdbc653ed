"""Published weights, the functions that build a model around them, and finding both by name.

`weights.json` has the addresses, preparation and accuracy of torchvision's weights, and `imagenet.txt` the names of the
ImageNet-1K categories (Russakovsky et al., 2015). `tools/torchvision_facts.py` writes both.
"""

from __future__ import annotations

import enum
import fnmatch
import functools
import json
import sys
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar

from rushlight import hub, nn
from rushlight.vision.transforms._presets import ImageClassification

__all__ = ["Weights", "WeightsEnum", "get_model", "get_model_builder", "get_model_weights", "get_weight", "list_models"]

_Model = TypeVar("_Model", bound=nn.Module)
_Builder = TypeVar("_Builder", bound=Callable[..., nn.Module])

_PUBLISHED = json.loads(Path(__file__).with_name("weights.json").read_text(encoding="utf-8"))
_CATEGORIES = Path(__file__).with_name("imagenet.txt").read_text(encoding="utf-8").splitlines()
_BUILDERS: dict[str, Callable[..., nn.Module]] = {}


@dataclass
class Weights:
    """Where a checkpoint is, what makes the transform that prepares its images, and facts about it.

    Only the address is compared, because that is enough to find the member that a pickle from torchvision holds.
    """

    url: str
    transforms: Callable[..., Any] = field(compare=False)
    meta: dict[str, Any] = field(compare=False, repr=False)


class WeightsEnum(enum.Enum):
    """The `Weights` that are published for one model. `DEFAULT` is another name for the best."""

    @classmethod
    def verify(cls, obj: object) -> Self | None:
        """A member, from itself or its name; None stays None."""
        if isinstance(obj, str):
            return cls[obj.removeprefix(f"{cls.__name__}.")]
        if obj is None or isinstance(obj, cls):
            return obj
        raise TypeError(f"Invalid Weight class provided; expected {cls.__name__} but received {type(obj).__name__}.")

    def get_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load the checkpoint, through the hub's cache."""
        return hub.load_state_dict_from_url(self.url, *args, **{"weights_only": True, **kwargs})

    @property
    def url(self) -> Any:
        return self.value.url

    @property
    def transforms(self) -> Any:
        return self.value.transforms

    @property
    def meta(self) -> Any:
        return self.value.meta

    def __repr__(self) -> str:
        return str(self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return getattr, (type(self), self.name)


def _members(title: str) -> dict[str, Weights]:
    members: dict[str, Weights] = {}
    for name, row in _PUBLISHED[title].items():
        if isinstance(row, str):
            members[name] = members[row]
        else:
            meta = {"categories": _CATEGORIES, **row["meta"], "min_size": tuple(row["meta"]["min_size"])}
            members[name] = Weights(row["url"], functools.partial(ImageClassification, **row["transforms"]), meta)
    return members


def published(
    title: str,
    make: Callable[..., _Model],
    *arguments: Any,
    implied: Callable[[WeightsEnum], dict[str, Any]] = lambda weights: {},
    **defaults: Any,
) -> tuple[Callable[..., _Model], Any]:
    """The builder `resnet18` and the enum `ResNet18_Weights`, from the title "ResNet18" and how to make the model.

    `implied` gives the options, besides the number of classes, that go with some weights.
    """
    choices: Any = WeightsEnum(f"{title}_Weights", _members(title), module=make.__module__)  # type: ignore[call-arg]

    def build(weights: Any = None, progress: bool = True, *, pretrained: Any = None, **kwargs: Any) -> _Model:
        """Make the model, with the `weights` named, or at random. The old `pretrained=True` means IMAGENET1K_V1."""
        asked = bool(pretrained) if weights is None else weights
        chosen = choices.verify("IMAGENET1K_V1" if asked in (True, "legacy") else asked or None)
        if chosen is None:
            return make(*arguments, **defaults | kwargs)
        for name, value in {"num_classes": len(_CATEGORIES), **implied(chosen)}.items():
            if kwargs.setdefault(name, value) != value:
                raise ValueError(f"The parameter '{name}' expected value {value} but got {kwargs[name]} instead.")
        state = chosen.get_state_dict(progress=progress, check_hash=True)
        model = make(*arguments, **defaults | kwargs)
        model.load_state_dict(state)
        return model

    build.__name__ = build.__qualname__ = title.lower()
    build.__module__ = make.__module__
    build.__annotations__ = {**build.__annotations__, "weights": choices | None}
    return register_model()(build), choices


def register_model(name: str | None = None) -> Callable[[_Builder], _Builder]:
    """A decorator that lets `get_model` find a builder, by default under its own name."""

    def register(builder: _Builder) -> _Builder:
        if _BUILDERS.setdefault(key := name or builder.__name__, builder) is not builder:
            raise ValueError(f"An entry is already registered under the name '{key}'.")
        return builder

    return register


def list_models(
    module: ModuleType | None = None,
    include: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str | None = None,
) -> list[str]:
    """The names of the models in a package that match a wildcard of `include`, and none of `exclude`."""

    def matching(patterns: Iterable[str] | str) -> set[str]:
        each = [patterns] if isinstance(patterns, str) else patterns
        return {name for pattern in each for name in fnmatch.filter(_BUILDERS, pattern)}

    return sorted(
        name
        for name in matching(include or "*") - matching(exclude or ())
        if module in (None, sys.modules.get(_BUILDERS[name].__module__.rpartition(".")[0]))
    )


def get_model_builder(name: str) -> Callable[..., nn.Module]:
    """The function that makes the model of this name, in either case."""
    if name.lower() not in _BUILDERS:
        raise ValueError(f"Unknown model {name}; list_models() names those that rushlight has")
    return _BUILDERS[name.lower()]


def get_model(name: str, **config: Any) -> nn.Module:
    """Make the model of this name."""
    return get_model_builder(name)(**config)


def get_model_weights(name: Callable[..., nn.Module] | str) -> type[WeightsEnum]:
    """The enum of a model's weights, which its builder's `weights` argument is annotated with."""
    builder = get_model_builder(name) if isinstance(name, str) else name
    annotation = getattr(builder, "__annotations__", {}).get("weights")
    for each in (annotation, *typing.get_args(annotation)):
        if isinstance(each, type) and issubclass(each, WeightsEnum):
            return each
    raise ValueError(f"{builder!r} has no 'weights' argument that is annotated with a WeightsEnum")


def get_weight(name: str) -> WeightsEnum:
    """The weights of a name such as "ResNet50_Weights.IMAGENET1K_V2"."""
    title, found, member = name.partition("_Weights.")
    if not found or title not in _PUBLISHED:
        raise ValueError(f"Invalid weight name provided: {name!r}.")
    return get_model_weights(title)[member]
