"""Moves the bytes of storages to and from files, a piece at a time, and replaces files atomically."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from rushlight._dispatch.array import Storage
from rushlight.plugin._faults import download

_PIECE = 2**20  # bytes; a piece stays in the cache between its checksum and its copy


def pieces(storage: Storage) -> Iterator[memoryview]:
    """The bytes of a storage on any device."""
    spec = storage.spec
    step = _PIECE // spec.dtype.itemsize
    for start in range(0, spec.numel, step):
        yield download(spec.device, storage.handle, start, min(step, spec.numel - start)).view(np.uint8).data


def fill(storage: Storage, stream: IO[bytes], *, swapped: bool = False) -> None:
    """Read all the elements of a storage, or raise EOFError."""
    spec = storage.spec
    step = _PIECE // spec.dtype.itemsize
    for start in range(0, spec.numel, step):
        values = np.frombuffer(exactly(stream, min(step, spec.numel - start) * spec.dtype.itemsize), spec.dtype.numpy)
        spec.device._backend.upload(storage.handle, start, values.byteswap() if swapped else values)


def exactly(stream: IO[bytes], count: int) -> bytes:
    """The next bytes of a stream, or EOFError."""
    if len(data := stream.read(count)) < count:
        raise EOFError
    return data


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file to write, which takes the place of `path` only once it is whole and on the disk."""
    given = Path(path)
    if given.exists() and not given.is_file():  # a pipe or a device is written to, not replaced
        yield given
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise RuntimeError(f"Parent directory {given.parent} does not exist.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
