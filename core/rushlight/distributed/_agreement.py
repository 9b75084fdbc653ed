"""Tells whether the ranks mean the same by a collective. MPI does not: it pairs whatever comes next, and truncates.

Each rank adds a hash of everything that it claims to send, and subtracts one of everything that it expects. The sum
over the ranks is zero just when every claim meets its expectation, and costs one number however many they are.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from rushlight._base.memo import memoize

Transfers = tuple[tuple[int, int], ...]
"""Pairs of a peer's position and a number of bytes."""


def transfers(sizes: Iterable[int]) -> Transfers:
    """One for each rank, in order."""
    return tuple(enumerate(sizes))


@memoize
def balance(rank: int, ranks: int, description: str, sent: Transfers, received: Transfers) -> int:
    """This rank's term, modulo 2**64. The description counts as sent to the next rank, round a ring."""
    claims = [((rank + 1) % ranks, description), *((rank, peer, size) for peer, size in sent)]
    expectations = [(rank, description), *((peer, rank, size) for peer, size in received)]
    return (sum(map(_hashed, claims)) - sum(map(_hashed, expectations))) % 2**64


def _hashed(fact: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(fact).encode(), digest_size=8).digest())
