"""`vmap`, as a loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._base.trees import broadcast, flatten, mapped
from rushlight._ops.shapes.joining import stack
from rushlight._tensor import Tensor


def refilled(tree: Any, values: Any) -> Any:
    return flatten(tree)[1].unflatten(values)


def _spread(dims: Any, tree: Any) -> Any:
    """A dimension for each leaf, from a tree in which one may stand for a whole branch."""
    structure = flatten(tree)[1]
    return structure.unflatten(broadcast(dims, structure))


def _slices(value: Any, dim: int | None) -> tuple[Tensor, ...] | None:
    if dim is None:
        return None
    if not isinstance(value, Tensor):
        raise ValueError(f"vmap: Got in_dim={dim} for an input of type {type(value).__name__}; pass None for it")
    if not -value.ndim <= dim < value.ndim:
        raise ValueError(f"vmap: Got in_dim={dim} for an input that has {value.ndim} dimensions")
    return value.unbind(dim)


def _joined(dim: int | None, *values: Any) -> Any:
    if dim is not None and not isinstance(values[0], Tensor):
        raise ValueError(f"vmap: the function must only return Tensors, but returned {type(values[0]).__name__}")
    if dim is None and isinstance(values[0], Tensor) and not all(each.equal(values[0]) for each in values[1:]):
        raise ValueError("vmap: a result whose out_dim is None must be the same for the whole batch")
    return values[0] if dim is None else stack(values, dim)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of its arguments along `in_dims`, and stacks along `out_dims`.

    Keyword arguments, and those whose dimension is None, are passed whole. Each call draws its own random numbers.
    """
    if randomness == "same":
        raise NotImplementedError('vmap(randomness="same") is not supported by rushlight')
    if randomness not in ("error", "different"):
        raise RuntimeError(f"randomness must be 'error', 'different' or 'same', but got {randomness!r}")

    def batched(*arguments: Any, **keywords: Any) -> Any:
        values: list[Any] = []
        mapped(lambda value, dim: values.append((value, _slices(value, dim))), arguments, _spread(in_dims, arguments))
        sizes = {len(slices) for _, slices in values if slices is not None}
        if len(sizes) != 1:
            raise ValueError(f"vmap: Expected tensors of one size in the mapped dimension, but got {sorted(sizes)}")
        if not (size := sizes.pop()):
            raise NotImplementedError("vmap over an empty batch is not supported by rushlight")
        columns = [[value] * size if slices is None else slices for value, slices in values]
        results = [func(*refilled(arguments, row), **keywords) for row in zip(*columns, strict=True)]
        single = isinstance(results[0], Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
        return mapped(_joined, _spread(out_dims[0] if single else out_dims, results[0]), *results)

    return batched
