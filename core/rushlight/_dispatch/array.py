"""Storage, and the strided window on it that a tensor is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeVar
from weakref import ref

from rushlight._base import layout
from rushlight._base.dtypes import DType
from rushlight._base.layout import Shape
from rushlight.plugin._call import Spec, contiguous_spec, intern_spec


class OutOfMemoryError(RuntimeError):
    """A device could not allocate."""

    __module__ = "rushlight"


class Storage:
    """A backend's handle, and what the frontend knows about it."""

    __slots__ = ("__weakref__", "family", "handle", "shared", "spec", "version", "watched", "writable")

    family: set[ref[Storage]]
    """Itself, its twins and its reinterpretations, and theirs. It is unset until there are any."""

    def __init__(self, handle: Any, spec: Spec, *, writable: bool = True, shared: bool = False) -> None:
        self.handle = handle
        self.spec = spec
        """The device, the dtype, and as `numel` the size. Its shape and strides mean nothing here."""
        self.writable = writable
        self.shared: bool | Literal["internally"] = shared
        """Whether the same memory may be reached another way: True once it is adopted or exported, and `internally`
        while that is only through a twin or a reinterpretation."""
        self.version = 0
        """How often it has been written to, by which autograd notices that a saved tensor has changed."""
        self.watched = False
        """Whether any tensor over it has ever required a gradient. If not, an op can skip autograd at a glance."""

    def address(self) -> int | None:
        """Where it starts in the device's memory, if the backend says."""
        return self.spec.device._backend.address(self.handle)

    def twin(self) -> Storage:
        """The same memory under a version of its own."""
        twin = Storage(self.handle, self.spec, writable=self.writable)
        twin.shared = self.shared = self.shared or "internally"
        self._relate(twin)
        return twin

    def _relate(self, other: Storage) -> None:
        if (family := getattr(self, "family", None)) is None:
            family = self.family = set()
            family.add(ref(self, family.discard))
        other.family = family
        family.add(ref(other, family.discard))

    def relatives(self) -> list[Storage]:
        """The living members of its family, which must follow if its memory moves."""
        return [each for member in tuple(getattr(self, "family", [ref(self)])) if (each := member()) is not None]

    def reinterpreted(self, dtype: DType) -> Storage | None:
        """The same memory and version under another dtype, if the backend can do that without a copy."""
        if dtype is self.spec.dtype:
            return self
        backend = self.spec.device._backend
        handle = backend.reinterpret(self.handle, dtype) if dtype in backend.dtypes else None
        return None if handle is None else _Reinterpreted(self, handle, dtype)


def _delegated(name: str) -> Any:
    return property(lambda self: getattr(self.origin, name), lambda self, value: setattr(self.origin, name, value))


class _Reinterpreted(Storage):
    __slots__ = ("origin",)

    version = _delegated("version")
    watched = _delegated("watched")

    def __init__(self, origin: Storage, handle: Any, dtype: DType) -> None:
        count = origin.spec.numel * origin.spec.dtype.itemsize // dtype.itemsize
        self.origin, self.handle, self.spec = origin, handle, contiguous_spec(origin.spec.device, dtype, (count,))
        self.writable = origin.writable
        self.shared, origin.shared = True, origin.shared or "internally"
        origin._relate(self)

    def reinterpreted(self, dtype: DType) -> Storage | None:
        return self.origin.reinterpreted(dtype)


class Array:
    """Storage, spec and offset: a tensor without autograd or methods."""

    __slots__ = ("_offset", "_spec", "_storage")

    _storage: Storage
    _spec: Spec
    _offset: int


ArrayT = TypeVar("ArrayT", bound=Array)


def wrap(cls: type[ArrayT], storage: Storage, spec: Spec, offset: int = 0) -> ArrayT:
    """An array over existing storage. The caller vouches that it stays within bounds."""
    array = object.__new__(cls)
    array._storage = storage
    array._spec = spec
    array._offset = offset
    return array


def restride(cls: type[ArrayT], array: Array, shape: Shape, strides: Shape, shift: int = 0) -> ArrayT:
    """Another window on an array's storage, `shift` elements further on. The caller vouches for the bounds."""
    spec = array._spec
    return wrap(cls, array._storage, intern_spec(spec.device, spec.dtype, shape, strides), array._offset + shift)


def allocator(spec: Spec) -> Callable[[], Any]:
    """A function that allocates a handle for a dense spec, and may raise MemoryError."""
    backend = spec.device._backend
    if spec.dtype not in backend.dtypes:
        held = ", ".join(sorted(each.name for each in backend.dtypes))
        raise TypeError(f"the device '{spec.device}' does not support {spec.dtype}; it has {held}")
    if spec.numel * spec.dtype.itemsize > layout.MAX_SIZE:
        raise RuntimeError(f"Storage size calculation overflowed with sizes={list(spec.shape)}")
    return backend.allocator(spec.dtype, spec.numel or 1)


def allocate(cls: type[ArrayT], spec: Spec) -> ArrayT:
    """An uninitialised array of a dense spec."""
    try:
        return wrap(cls, Storage(allocator(spec)(), spec), spec)
    except MemoryError as error:
        raise out_of_memory(spec) from error


def out_of_memory(spec: Spec) -> OutOfMemoryError:
    """The error for a result that there was no room for."""
    size = spec.numel * spec.dtype.itemsize
    # Programs that retry with a smaller batch look for PyTorch's words.
    start = "CUDA out of memory. Failed" if spec.device.type == "cuda" else "out of memory"
    return OutOfMemoryError(f"{start} on '{spec.device}': can't allocate memory for a result of {size} bytes")
