"""The order in which a loader visits indices. Nothing is drawn before the first index is asked for."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from rushlight import Generator, Tensor, as_tensor, empty, float64, int64, multinomial, randint, randperm

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_Index = TypeVar("_Index", covariant=True)

_DRAWN_TOGETHER = 32  # as in PyTorch, which leaves a generator that is also used elsewhere in the same state
_LISTED_TOGETHER = 1 << 16  # a Python int takes five times the memory of an element


def draw_seed(generator: Generator | None) -> int:
    """A seed from a generator, by default the host's."""
    return int(empty((), dtype=int64, device="cpu").random_(generator=generator))


def _one_by_one(indices: Tensor) -> Iterator[int]:
    return itertools.chain.from_iterable(part.tolist() for part in indices.split(_LISTED_TOGETHER))


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer value, but got {name}={value}")


def _require_flag(name: str, value: object, error: type[Exception] = ValueError) -> None:
    if not isinstance(value, bool):
        raise error(f"{name} should be a boolean value, but got {name}={value}")


class Sampler(Generic[_Index]):
    """A source of indices. A subclass defines `__iter__`, and `__len__` if the loader is to have one."""

    def __init__(self, data_source: object = None) -> None:
        """Older programs hand their dataset on, which is not needed here."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError("Subclasses of Sampler should implement __iter__.")


class SequentialSampler(Sampler[int]):
    """Every index in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices from one permutation after another or, with `replacement`, independent of each other."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _require_flag("replacement", replacement, TypeError)
        _require_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has: by default, as many as the dataset has now."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.data_source), self.generator or Generator().manual_seed(draw_seed(None))
        step = _DRAWN_TOGETHER if self.replacement else size
        whole, rest = divmod(self.num_samples, step)
        # A last permutation is drawn even if none of it is used, as a generator's next epoch shows in PyTorch.
        for count in itertools.chain(itertools.repeat(step, whole), [rest]):
            if self.replacement:
                yield from randint(size, (count,), generator=generator, device=generator.device).tolist()
            elif count or self.generator:
                yield from _one_by_one(randperm(size, generator=generator, device=generator.device)[:count])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, shuffled."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in _one_by_one(randperm(len(self.indices), generator=self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices whose chances are in proportion to their weights."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _require_count("num_samples", num_samples)
        _require_flag("replacement", replacement)
        self.weights = as_tensor(weights, dtype=float64, device="cpu" if generator is None else generator.device)
        if self.weights.ndim != 1:
            raise ValueError(f"weights should be a 1d sequence but given weights have shape {list(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from _one_by_one(multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices in lists, of which the last may be short, or be dropped."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _require_count("batch_size", batch_size)
        _require_flag("drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    """How many batches some samples make."""
    return samples // batch_size if drop_last else -(-samples // batch_size)
