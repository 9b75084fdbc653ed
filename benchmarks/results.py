"""Compares what a row gives in two processes, by a sample of its values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

SAMPLED = 997  # values, roughly
RELATIVE, OF_LARGEST = 2e-2, 2e-3  # the tolerances, of each value and of the largest in its tensor
OF_LARGEST_HALF = 3e-2  # a few roundings to bfloat16


class Sample(NamedTuple):
    """What stands for one tensor or number of a result."""

    shape: tuple[int, ...]
    values: np.ndarray
    of_largest: float


def leaves(result: Any) -> Iterator[Any]:
    """The tensors and numbers in nested containers."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (list, tuple)):
        for each in result:
            yield from leaves(each)
    elif result is not None:
        yield result


def sampled(torch: Any, result: Any, *, random: bool = False) -> list[Sample]:
    """A sample of each part of a result. If that is random, it is just the mean and the deviation."""
    samples = []
    for part in leaves(result):
        is_half = torch.is_tensor(part) and part.dtype in (torch.bfloat16, torch.float16)
        if torch.is_tensor(part):
            wide = torch.complex128 if part.is_complex() else torch.float64
            part = part.detach().to("cpu", wide).resolve_conj().numpy()
        values = np.ravel(part)
        kept = np.array([values.mean(), values.std()]) if random else values[:: len(values) // SAMPLED | 1] * 1.0
        samples.append(Sample(np.shape(part), kept, OF_LARGEST_HALF if is_half else OF_LARGEST))
    return samples


def agree(got: list[Sample], want: list[Sample]) -> bool:
    """Whether two results are the same, up to rounding."""
    return [each.shape for each in got] == [each.shape for each in want] and all(
        np.allclose(ours.values, theirs.values, RELATIVE, theirs.of_largest * abs(theirs.values).max(initial=0))
        for ours, theirs in zip(got, want, strict=True)
    )
