"""One process's share of a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from typing import TypeVar

from rushlight import Generator, distributed, randperm
from rushlight.utils.data.sampler import Sampler, count_batches

__all__ = ["DistributedSampler"]

_Index = TypeVar("_Index", covariant=True)


class DistributedSampler(Sampler[_Index]):
    """Every `num_replicas`-th index of an order that all replicas agree on.

    So that the shares are equal, the order starts over at its end, or with `drop_last` is cut short.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if (num_replicas is None or rank is None) and not distributed.is_initialized():
            raise ValueError("Default process group has not been initialized, so num_replicas and rank must be given")
        self.num_replicas: int = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank: int = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Invalid rank {self.rank}, rank should be in the interval [0, {self.num_replicas - 1}]")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        self.num_samples = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the next order. Without this call every epoch is shuffled alike."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[_Index]:
        size, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = randperm(size, generator=generator, device="cpu").tolist() if self.shuffle else range(size)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return self.num_samples
