"""Turns a list of samples into a batch of the same structure."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from rushlight import Tensor, as_tensor, float64, stack, tensor
from rushlight._ops.memory.exchange import taken_over

Rules = dict[type | tuple[type, ...], Callable[..., Any]]

_NOT_NUMBERS = "SUO"  # NumPy's kinds for bytes, text and objects

default_collate_err_msg_format = (
    "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {}"
)


def default_convert(data: Any) -> Any:
    """A sample whose NumPy arrays and scalars of numbers have become tensors."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if data.dtype.kind in _NOT_NUMBERS else as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def pinned(data: Any) -> Any:
    """A batch in which everything that has a method `pin_memory` is replaced by its result."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: pinned(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [pinned(item) for item in data])
    return data


def default_collate(batch: Any) -> Any:
    """Stack the tensors, arrays and numbers that samples have at the same place. Strings stay as they are."""
    return collate(batch, collate_fn_map=default_collate_fn_map)


def collate(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Descend into mappings and sequences until `collate_fn_map` has a function for the type of the first sample."""
    first, rules = batch[0], collate_fn_map or {}
    rule = rules.get(type(first)) or next((rules[kind] for kind in rules if isinstance(first, kind)), None)
    if rule is not None:
        return rule(batch, collate_fn_map=rules)
    if isinstance(first, Mapping):
        fields = {key: collate([sample[key] for sample in batch], collate_fn_map=rules) for key in first}
        return _mapping_like(first, fields)
    if isinstance(first, Sequence) and not isinstance(first, str):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(f"each element in list of batch should be of equal size, but got {sorted(lengths)}")
        return _sequence_like(first, [collate(column, collate_fn_map=rules) for column in zip(*batch, strict=True)])
    raise TypeError(default_collate_err_msg_format.format(type(first)))


def _mapping_like(model: Any, fields: dict[Any, Any]) -> Any:
    """The fields in the model's type, if that can be made from them."""
    if type(model) is not dict:
        with contextlib.suppress(TypeError):
            if not isinstance(model, MutableMapping):
                return type(model)(fields)
            twin = copy.copy(model)
            twin.update(fields)
            return twin
    return fields


def _sequence_like(model: Any, items: list[Any]) -> Any:
    """The items in the model's type, if that can be made from them. A plain tuple becomes a list."""
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    if type(model) is not list:
        with contextlib.suppress(TypeError):
            if not isinstance(model, MutableSequence):
                return type(model)(items)
            twin = copy.copy(model)
            for position, item in enumerate(items):
                twin[position] = item
            return twin
    return items


def collate_tensor_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Tensors, stacked."""
    return stack(batch)


def collate_numpy_array_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Arrays, as tensors would be collated."""
    first = batch[0]
    if first.dtype.kind in _NOT_NUMBERS:
        raise TypeError(default_collate_err_msg_format.format(first.dtype))
    kind, shape, dtype = type(first), first.shape, first.dtype
    if (collate_fn_map or {}).get(Tensor) is collate_tensor_fn and all(
        type(each) is kind and each.shape == shape and each.dtype == dtype for each in batch
    ):
        return as_tensor(taken_over(np.array(batch, order="C")))
    return collate([as_tensor(each) for each in batch], collate_fn_map=collate_fn_map)


def collate_numpy_scalar_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """NumPy's scalars, as a vector of their dtype."""
    return tensor(np.array(batch) if len(set(map(type, batch))) == 1 else batch)


def collate_float_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Python's floats, as a vector of float64."""
    return tensor(batch, dtype=float64)


def collate_int_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Python's integers or bools, as a vector."""
    return tensor(batch)


def collate_str_fn(batch: Any, *, collate_fn_map: Rules | None = None) -> Any:
    """Strings, as they are."""
    return batch


default_collate_fn_map: Rules = {
    Tensor: collate_tensor_fn,
    np.ndarray: collate_numpy_array_fn,
    (np.bool_, np.number): collate_numpy_scalar_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}
"""The rules of `default_collate`, to which programs may add."""
