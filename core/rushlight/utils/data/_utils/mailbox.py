"""Passes objects between two processes through slots in a shared file.

Writing never waits for the reader, as it would with a pipe. The pages of a slot serve batch after batch, and a large
tensor is copied once on each side, into ordinary memory: a batch that is kept holds no file open.
"""

from __future__ import annotations

import io
import os
import pickle
from typing import Any

import numpy as np

from rushlight._base import layout
from rushlight._base.dtypes import DType, uint8
from rushlight._base.layout import Shape
from rushlight._dispatch.array import Storage, wrap
from rushlight._dispatch.transfer import HostArray
from rushlight._ops.memory.sharing import require_sendable
from rushlight._ops.pickling import attributes
from rushlight._runtime.shared_memory import SharedFile
from rushlight._tensor import Tensor
from rushlight.plugin._call import contiguous_spec, intern_spec
from rushlight.plugin._device import CPU

_SLOT_BYTES = 1 << 36  # the file is sparse, so a slot takes up only what is written to it
_LARGE = 1 << 15  # below this many bytes, copying is cheaper than a system call
_WORD = 8


class Mailbox(SharedFile):
    """Slots that hold one object each. The two processes must agree on whose turn it is.

    A slot has the length of a table, the table, and the large buffers. The table is their sizes and the pickle.
    """

    def put(self, slot: int, message: object) -> None:
        """Leave an object in a slot."""
        stream, buffers = io.BytesIO(), list[memoryview]()

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= _LARGE:
                buffers.append(raw)
            return raw.nbytes < _LARGE

        _Pickler(stream, 5, buffer_callback=is_small).dump(message)
        table = pickle.dumps(([each.nbytes for each in buffers], stream.getvalue()))
        parts = [memoryview(len(table).to_bytes(_WORD) + table), *buffers]
        if (size := sum(part.nbytes for part in parts)) > _SLOT_BYTES:
            raise ValueError(f"at most {_SLOT_BYTES} bytes can pass between a DataLoader and a worker, not {size}")
        position = slot * _SLOT_BYTES
        for part in parts:
            while part:
                count = os.pwrite(self.descriptor, part[: 1 << 30], position)
                part, position = part[count:], position + count

    def get(self, slot: int) -> Any:
        """A copy of the object in a slot."""
        position = slot * _SLOT_BYTES
        table = bytearray(int.from_bytes(os.pread(self.descriptor, _WORD, position)))
        position = self._read(memoryview(table), position + _WORD)
        sizes, data = pickle.loads(table)
        buffers: list[Any] = [CPU._backend.host_view(CPU._backend.allocate(uint8, size)) for size in sizes]
        for buffer in buffers:
            position = self._read(memoryview(buffer), position)
        return pickle.loads(data, buffers=buffers)

    def _read(self, target: memoryview, position: int) -> int:
        while target:
            if not (count := os.preadv(self.descriptor, [target[: 1 << 30]], position)):
                raise EOFError("a DataLoader's mailbox was emptied while it was being read")
            target, position = target[count:], position + count
        return position

    def clear(self) -> None:
        """Free the memory, even if processes that were forked meanwhile still have the file open."""
        os.ftruncate(self.descriptor, 0)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return NotImplemented
        require_sendable(value)
        spec, storage = value._spec, value._storage
        plain = type(value) is Tensor and not value.requires_grad and not attributes(value) and storage.writable
        large = spec.device is CPU and spec.numel * spec.dtype.itemsize >= _LARGE
        if not (plain and large and layout.is_dense(spec.shape, spec.strides)):
            return NotImplemented
        elements: Any = CPU._backend.host_view(storage.handle)
        return _adopted, (elements[value._offset :][: spec.numel].view(np.uint8), spec.dtype, spec.shape, spec.strides)


def _adopted(data: HostArray, dtype: DType, shape: Shape, strides: Shape) -> Tensor:
    elements = data.view(dtype.numpy)
    storage = Storage(CPU._backend.adopt(elements), contiguous_spec(CPU, dtype, elements.shape))
    return wrap(Tensor, storage, intern_spec(CPU, dtype, shape, strides))
