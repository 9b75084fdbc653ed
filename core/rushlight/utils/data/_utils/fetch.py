"""Makes one batch from what a sampler has produced, in whichever process."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight import Tensor
from rushlight._dispatch.transfer import from_host
from rushlight.plugin._device import CPU
from rushlight.utils.data._utils.collate import collate_tensor_fn, default_collate, default_collate_fn_map
from rushlight.utils.data.dataset import Subset, TensorDataset, samples_at


class Stream(enum.Enum):
    """What stands in for a batch once a stream has no more. It keeps its identity between processes."""

    ENDED = enum.auto()


class Recipe(NamedTuple):
    """What a loader's batches are made from, and how."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    drop_last: bool
    is_stream: bool


class Fetcher:
    """The batches of one epoch. For a stream, only the number of indices matters."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._stream = iter(recipe.dataset) if recipe.is_stream else None

    def fetch(self, indices: Any) -> Any:
        """The batch for a list of indices or, if there are no batches, the sample for one index."""
        dataset, collate_fn, batched, drop_last, _ = self._recipe
        if self._stream is not None:
            wanted = len(indices) if batched else 1
            samples = list(itertools.islice(self._stream, wanted))
            if len(samples) < wanted:
                self._stream = iter(())  # a user's iterator might start over
                if drop_last or not samples:
                    return Stream.ENDED
            return collate_fn(samples if batched else samples[0])
        if not batched:
            return collate_fn(dataset[indices])
        if collate_fn is default_collate and (batch := _gathered(dataset, indices)) is not None:
            return batch
        return collate_fn(samples_at(dataset, indices))


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A batch of a plain TensorDataset, or of subsets of one, by one op per tensor instead of two per row."""
    subsets = []
    while type(dataset) is Subset:
        subsets.append(dataset)
        dataset = dataset.dataset
    if (
        type(dataset) is not TensorDataset
        or type(indices) is not list
        or default_collate_fn_map.get(Tensor) is not collate_tensor_fn
        or any(type(each) is not Tensor for each in dataset.tensors)
    ):
        return None
    for subset in subsets:
        indices = [subset.indices[index] for index in indices]
    if set(map(type, indices)) not in ({int}, {np.int64}):
        return None
    rows = from_host(Tensor, np.array(indices, np.int64), CPU)
    return [each[rows].contiguous() for each in dataset.tensors]
