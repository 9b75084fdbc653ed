"""Compiled kernels on disk."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, now or in an earlier process. A damaged or unwritable cache costs only time."""
    path = _directory() / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(image := entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return image
    image = build()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        draft.write_bytes(hashlib.sha256(image).digest() + image)
        draft.replace(path)
    return image


def _directory() -> Path:
    if chosen := os.environ.get("RUSHLIGHT_CUDA_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rushlight", "cuda")
