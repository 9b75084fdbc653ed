"""A storage in one of PyTorch's plain pickles, where it is a small checkpoint of its own, in the older format."""

from __future__ import annotations

import io
import pickle
from typing import Any

from rushlight._ops.memory.storages import StorageView
from rushlight.serialization._reading import Reader
from rushlight.serialization._rebuilding import saved_as
from rushlight.serialization._writing import Checkpoint


def reduced_storage(storage: StorageView) -> tuple[Any, ...]:
    """The function and arguments that make a storage again."""
    Checkpoint(storage, pickle, 2, legacy=True).write(file := io.BytesIO())
    return storage_from_bytes, (file.getvalue(),)


@saved_as("torch.storage", "_load_from_bytes")
def storage_from_bytes(content: bytes) -> Any:
    return Reader("a pickled storage", None, pickle, {}).read(io.BytesIO(content), mapped=False)
