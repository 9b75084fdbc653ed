"""How optimisers sort their tensors into lists that one `_foreach` call can take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

__all__ = ["_group_tensors_by_device_and_dtype"]


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False
) -> dict[Any, tuple[list[list[Any]], list[int]]]:
    """For each device and dtype in the first list, the items of every list at those places, and the places."""
    places: dict[Any, list[int]] = {}
    for at, each in enumerate(tensorlistlist[0]):
        places.setdefault((each.device, each.dtype), []).append(at)
    return {
        key: ([[column[at] for at in found] if column else [] for column in tensorlistlist], found * with_indices)
        for key, found in places.items()
    }
