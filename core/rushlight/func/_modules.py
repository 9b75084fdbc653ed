"""Modules as functions of their parameters and buffers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rushlight._ops.shapes.joining import stack
from rushlight._tensor import Tensor
from rushlight.nn.modules.module import Module

_Place = tuple[dict[str, Any], str]


def _places(module: Module) -> Iterator[tuple[str, _Place]]:
    """Each name of a parameter or buffer, with the store that holds it and its key there."""
    for prefix, owner in module.named_modules(remove_duplicate=False):
        for store in (owner._parameters, owner._buffers):
            for key, value in store.items():
                if value is not None:
                    yield f"{prefix}.{key}" if prefix else key, (store, key)


def _merged(mappings: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    merged: dict[str, Tensor] = {}
    for each in mappings:
        if repeated := merged.keys() & each.keys():
            raise ValueError(f"{sorted(repeated)} appeared in multiple dictionaries")
        merged.update(each)
    return merged


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in place of those that they are named for.

    With `tie_weights`, a tensor that has several names is replaced under all of them.
    With `strict`, the names must be exactly the module's.
    """
    dicts = parameter_and_buffer_dicts
    with reparametrized(module, _merged([dicts] if isinstance(dicts, Mapping) else dicts), tie_weights, strict):
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **kwargs or {})


@contextlib.contextmanager
def reparametrized(
    module: Module, parameters_and_buffers: Mapping[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    """Inside the block, a module has other tensors in place of those that they are named for."""
    given, places = dict(parameters_and_buffers), dict(_places(module))
    own = {name: store[key] for name, (store, key) in places.items()}
    if tie_weights:
        ties: dict[int, Tensor] = {}
        for name in own.keys() & given.keys():
            if ties.setdefault(id(own[name]), given[name]) is not given[name]:
                raise ValueError(f"functional_call got multiple values for {name!r} and the keys that are tied to it")
        given |= {name: ties[id(value)] for name, value in own.items() if id(value) in ties}
    unexpected, missing = sorted(given.keys() - own.keys()), sorted(own.keys() - given.keys())
    if strict and (unexpected or missing):
        raise RuntimeError(f"Error(s) in reparametrizing: unexpected keys {unexpected}, missing keys {missing}")
    for name in unexpected:  # a plain attribute can be replaced too
        prefix, _, key = name.rpartition(".")
        if key in (store := vars(module.get_submodule(prefix))):
            places[name], own[name] = (store, key), store[key]

    def install(values: Mapping[str, Any]) -> None:
        for name in places.keys() & given.keys():
            store, key = places[name]
            store[key] = values[name]

    install(given)
    try:
        yield
    finally:
        install(own)


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, stacked by name into new leaves."""
    if len({(type(each), each.training) for each in models}) != 1:
        raise RuntimeError("stack_module_state: Expected at least one model, all of one class and in one mode")

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        return {
            name: stack([each[name].detach() for each in states]).requires_grad_(first.requires_grad)
            for name, first in states[0].items()
        }

    parameters = stacked([dict(each.named_parameters()) for each in models])
    return parameters, stacked([dict(each.named_buffers()) for each in models])
