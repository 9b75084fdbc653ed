"""Storage, transfers and launches over an Array API library."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, ClassVar

import array_api_compat
import numpy as np
from numpy.typing import NDArray

from rushlight._base.dtypes import DTYPES, DType, bool_, int32, int64
from rushlight.plugin._array_api import addressing, kernels
from rushlight.plugin._array_api.addressing import Window
from rushlight.plugin._array_api.kernels import Array, Namespace
from rushlight.plugin._backend import Backend, Launch
from rushlight.plugin._call import Call, Spec
from rushlight.plugin._device import Device


class _Cell:
    """A storage: a flat array, which a write may replace."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array


@cache
def _open(library: str) -> tuple[Namespace, list[Any]]:
    """A library's standard namespace, and its devices. JAX also lists None, for whichever is the default."""
    xp = array_api_compat.array_namespace(importlib.import_module(library).asarray(0))
    return xp, [device for device in xp.__array_namespace_info__().devices() if device is not None]


class ArrayApiBackend(Backend[_Cell]):
    """A whole backend, given `contract` and the name of a `library` that follows the Array API standard.

    Its devices, dtypes and index dtype are the library's. If its arrays are immutable, override `assign`.
    """

    library: ClassVar[str]
    """The module that has the standard's functions, such as `jax.numpy`. It is imported on first use."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._xp, devices = _open(self.library)
        self._place = devices[device.index or 0]
        info = self._xp.__array_namespace_info__()
        self._native = info.dtypes(device=self._place)
        self.dtypes = frozenset(dtype for dtype in DTYPES if dtype.name in self._native)
        self.index_dtype = int64 if info.default_dtypes(device=self._place)["indexing"] == self._xp.int64 else int32
        self._zero = self._xp.zeros(1, dtype=self._native[self.index_dtype.name], device=self._place)
        # Two threads that replace one array would lose a write, even if they touch different elements.
        self._writing = threading.Lock()
        if type(self).assign is ArrayApiBackend.assign and not array_api_compat.is_writeable_array(self._zero):
            raise TypeError(f"the arrays of {self.library} are immutable, so the backend must override assign()")

    def assign(self, array: Array, key: slice | Array, values: Array) -> Array:
        """Do `array[key] = values` and return the array, or return a changed copy.

        All are flat, and `key` is a slice or an array of valid indices. Of repeated indices, any may win.
        """
        if isinstance(key, slice) or self._assigns_by_index:
            array[key] = values
        else:
            addressing.scatter_by_slices(self._xp, array, *addressing.sort_by_index(self._xp, key, values))
        return array

    @classmethod
    def unavailable(cls) -> str | None:
        try:
            _open(cls.library)
        except ImportError as error:
            return f"{cls.library} cannot be imported: {error}"
        return None

    @classmethod
    def device_count(cls) -> int:
        return len(_open(cls.library)[1])

    def describe(self) -> str:
        return f"{self.library} on {self._place}"

    def allocate(self, dtype: DType, count: int) -> _Cell:
        if count > np.iinfo(self.index_dtype.numpy).max:
            raise MemoryError(f"{count} elements cannot be addressed in {self.index_dtype.name}")
        return _Cell(self._xp.empty(count, dtype=self._native[dtype.name], device=self._place))

    def upload(self, storage: _Cell, offset: int, values: NDArray[Any]) -> None:
        # The copy is made here because a library may make its own later, when the caller has reused the array.
        self._write(storage, slice(offset, offset + values.size), self._xp.asarray(values.copy(), device=self._place))

    def download(self, storage: _Cell, offset: int, count: int) -> NDArray[Any]:
        return np.from_dlpack(storage.array[offset : offset + count], device="cpu").copy()

    def prepare(self, call: Call) -> Launch | None:
        name, xp = call.kernel.name, self._xp
        if name == "copy" and isinstance(call.inputs[0], Spec):
            return self._launch(call, lambda x: kernels.convert(xp, x, self._native[call.dtype.name]))
        if not call.uniform:
            return None
        if name in ("take", "put"):
            return self._take(call) if name == "take" else self._put(call)
        known = kernels.COMPLEX_KERNELS if call.dtype.is_complex else kernels.FUNCTIONS
        if name not in (kernels.BOOL_KERNELS if call.dtype is bool_ else known):
            return None
        return self._launch(call, lambda *arrays: kernels.FUNCTIONS[name](xp, *arrays))

    @cached_property
    def _assigns_by_index(self) -> bool:
        """Whether the library goes beyond the standard, as most do, and takes indices in an assignment."""
        try:
            self._xp.zeros_like(self._zero)[self._zero] = self._zero
        except (IndexError, TypeError, NotImplementedError):
            return False
        return True

    def _windows(self, call: Call) -> list[Window]:
        return [Window(self._xp, each, self._zero) for each in call.outputs + call.inputs if isinstance(each, Spec)]

    def _write(self, storage: _Cell, key: slice | Array, values: Array) -> None:
        """Store a new, flat array, which may become the storage itself."""
        with self._writing:
            storage.array = values if addressing.covers(key, storage.array) else self.assign(storage.array, key, values)

    def _launch(self, call: Call, function: Callable[..., Array]) -> Launch:
        output, *inputs = self._windows(call)

        @np.errstate(all="ignore")  # for libraries that are built on NumPy
        def launch(target: _Cell, offset: int, *sources: Any) -> None:
            operands = zip(inputs, sources[::2], sources[1::2], strict=True)
            result = function(*[window.read(source.array, start) for window, source, start in operands])
            self._write(target, output.key(offset), output.flatten(result))

        return launch

    def _locate(self, spec: Any, offset: int, index: Array, wrap: bool) -> Array:
        """The flat addresses of `index` along the last dimension of a spec."""
        xp, (*batch, (size, stride)) = self._xp, zip(spec.shape, spec.strides, strict=True)
        for extreme in int(xp.min(index)), int(xp.max(index)):
            if not (-size if wrap else 0) <= extreme < size:
                raise IndexError(f"index {extreme} is out of bounds for a dimension with size {size}")
        return xp.reshape(addressing.addresses(xp, index, batch, offset) + index % size * stride, (-1,))

    def _take(self, call: Call) -> Launch:
        xp, (output, _, indices) = self._xp, self._windows(call)

        def launch(target: _Cell, offset: int, source: _Cell, start: int, index: _Cell, first: int) -> None:
            key = self._locate(call.inputs[0], start, indices.read(index.array, first), call.attributes["wrap"])
            result = xp.reshape(xp.take(source.array, key), call.outputs[0].shape)
            self._write(target, output.key(offset), output.flatten(result))

        return launch

    def _put(self, call: Call) -> Launch:
        xp, (_, indices, inputs) = self._xp, self._windows(call)

        @np.errstate(all="ignore")
        def launch(target: _Cell, offset: int, index: _Cell, first: int, source: _Cell, start: int) -> None:
            key = self._locate(call.outputs[0], offset, indices.read(index.array, first), call.attributes["wrap"])
            values = xp.reshape(inputs.read(source.array, start), (-1,))
            if call.attributes["accumulate"]:
                key, values = addressing.sort_by_index(xp, key, values)
                values = kernels.add(xp, xp.take(target.array, key), addressing.totals(xp, key, values))
            self._write(target, key, values)

        return launch
