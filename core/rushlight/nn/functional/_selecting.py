"""Reading along one axis at positions that depend only on sizes, and so are worked out on the host, once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import DType, int64
from rushlight._dispatch.array import allocate
from rushlight._dispatch.transfer import from_host
from rushlight._ops.creation.allocation import index_dtype
from rushlight._ops.indexing.lookup import along, read_at
from rushlight._tensor import Tensor
from rushlight.plugin._call import contiguous_spec
from rushlight.plugin._device import META, Device

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SHORT_TABLE = 2**16


def tabulated(function: _Function) -> _Function:
    """Remember the tables that a function makes. They hold device memory, so only the latest few are kept."""
    return cast("_Function", lru_cache(64, typed=True)(function))


def require_room(input: Tensor, sizes: Sequence[int]) -> None:
    """Fail as a result with these last sizes would, before the host makes tables that grow with them."""
    if max(sizes) > _SHORT_TABLE:
        spec = input._spec
        shape = tuple(size or 1 for size in (*spec.shape[: -len(sizes)], *sizes))
        allocate(Tensor, contiguous_spec(spec.device, spec.dtype, shape))


def index_table(positions: NDArray[Any], device: Device) -> Tensor:
    """Positions, as an index on a device."""
    return from_host(Tensor, np.ascontiguousarray(positions, index_dtype(device).numpy), device)


def meta_table(*shape: int, dtype: DType = int64) -> Tensor:
    """What stands for a table on `meta`, where nothing limits the sizes and so the host must not work it out."""
    return allocate(Tensor, contiguous_spec(META, dtype, shape))


def selected(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`index_select` that keeps the order of the dimensions in memory."""
    shape = input._spec.shape
    address = along((*shape[:dim], index._spec.numel, *shape[dim + 1 :]), dim, whole_slices=True)
    return read_at("IndexSelectBackward0", input, address._replace(keeps_order=True), index)
