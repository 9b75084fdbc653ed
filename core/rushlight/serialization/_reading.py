"""Reads PyTorch's zip archive and its older format, and says what is wrong with any other file."""

from __future__ import annotations

import functools
import io
import mmap
import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, ClassVar

import numpy as np

from rushlight._base.dtypes import DType, uint8
from rushlight._dispatch.array import OutOfMemoryError
from rushlight._ops.creation.allocation import empty
from rushlight._ops.creation.legacy import StorageType
from rushlight._ops.memory.exchange import from_numpy
from rushlight._ops.memory.storages import StorageView, TypedStorage, UntypedStorage
from rushlight._runtime.generator import Generator
from rushlight.plugin._device import DeviceLike, resolve
from rushlight.serialization import _names as names
from rushlight.serialization._files import exactly, fill
from rushlight.serialization._writing import LEGACY_MAGIC

MapLocation = DeviceLike | Mapping[str, str] | Callable[[Any, str], Any] | None

_ZIP = b"PK\x03\x04"
_LEGACY = pickle.LONG1 + b"\x0a" + LEGACY_MAGIC.to_bytes(10, "little")

_FOREIGN = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"<": "it is a web page or XML, perhaps an error from a download",
    b"\x1f\x8b": "it is compressed with gzip; open it with gzip.open(), or unpack it",
    b"\x93NUMPY": "it is a NumPy array; use numpy.load()",
    b"\x89HDF": "it is an HDF5 file",
    b"GGUF": "it is a GGUF file",
    b"\x80": "it is a plain pickle, not a checkpoint; use pickle.load()",
}


class _WeightsOnly(pickle._Unpickler):
    """Makes only what `names` knows to be harmless. It is the unpickler in Python, whose steps can be replaced."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        return names.resolve_safely(module, name)

    def _build(self) -> None:
        # Setting the state of a class, a function or a dtype would change it for the whole process.
        target = self.stack[-2]
        declared = [entry[0] if isinstance(entry, tuple) else entry for entry in names.allowed]
        if not (isinstance(target, (dict, Generator, np.dtype)) or type(target) in declared):
            raise pickle.UnpicklingError(f"Weights only load failed: it would set the state of {type(target)}")
        pickle._Unpickler.load_build(self)  # type: ignore[attr-defined]

    dispatch[pickle.BUILD[0]] = _build


class _Inert:
    """Stands for any object of a pickle, and does nothing."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        return

    __call__ = __setstate__ = __setitem__ = append = extend = add = __init__


class _Survey(pickle._Unpickler):
    """Passes over a pickle without running any of it, and notes the dtype and size of each storage."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self.storages: dict[str, tuple[DType, int]] = {}

    def find_class(self, module: str, name: str) -> Any:
        return names.resolve_safely(module, name) if module.startswith("torch") and "Storage" in name else _Inert

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "storage":
            self.storages[pid[2]] = getattr(pid[1], "dtype", uint8), pid[4]
        return _Inert


class Reader:
    """One call of `load`. A `pickle_module` of None stands for weights only."""

    def __init__(self, label: str, map_location: MapLocation, pickle_module: Any, options: dict[str, Any]) -> None:
        self._label, self._map_location, self._pickle_module = label, map_location, pickle_module
        self._options = {"encoding": "utf-8", **options}
        self._storages: dict[str, StorageView] = {}

    def read(self, file: IO[bytes], *, mapped: bool) -> Any:
        """The object in a file."""
        start, head = file.tell(), file.read(64)
        file.seek(start)
        if head.startswith(_ZIP):
            with self._unzipping():
                archive = zipfile.ZipFile(file)
            with archive:
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if mapped else None
                return self._read_archive(archive, memory)
        if _LEGACY not in head:
            raise self._foreign(head)
        if mapped:
            raise self._fault("mmap=True needs the zip format, and this file has the older one")
        try:
            return self._read_legacy(file)
        except EOFError:
            raise self._fault("it is truncated: unexpected EOF") from None

    def _fault(self, cause: str, kind: type[Exception] = RuntimeError) -> Exception:
        return kind(f"cannot load {self._label}: {cause}")

    @contextmanager
    def _unzipping(self) -> Iterator[None]:
        """Damage to a header makes zipfile raise all sorts, such as that it wants a password."""
        try:
            yield
        except OutOfMemoryError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            if "not a zip" in str(error):
                raise self._fault("it is truncated: its zip directory is missing") from None
            raise self._fault(f"it is corrupted: {str(error) or 'a record is truncated'}") from None

    def _foreign(self, head: bytes) -> Exception:
        if not head:
            return self._fault("it is empty", EOFError)
        if _ZIP.startswith(head) or (head[:1] == pickle.PROTO and _LEGACY.startswith(head[2:])):
            return self._fault("it is truncated")
        causes = [cause for magic, cause in _FOREIGN.items() if head.lstrip().startswith(magic)]
        if head[6:9] == b"\0\0{":
            causes = ["it is a safetensors file, whose name must end in .safetensors"]
        return self._fault(causes[0] if causes else f"it is not a checkpoint: it starts {head[:16]!r}", _ForeignFile)

    def _unpickle(self, stream: IO[bytes], storage: Callable[[str, DType, int], StorageView]) -> Any:
        def persistent_load(_: object, identity: tuple[Any, ...]) -> Any:
            if identity[0] == "module":  # the older format keeps the source of a model's class beside it
                return identity[1]
            _, kind, key, location, count, *window = identity
            if any(window) or not (isinstance(kind, StorageType) or kind is UntypedStorage):
                raise self._fault(f"it has a kind of storage that rushlight does not support: {identity}")
            if key not in self._storages:
                dtype = kind.dtype if isinstance(kind, StorageType) else uint8
                found = storage(key, dtype, count)
                self._storages[key] = self._placed(found.untyped() if kind is UntypedStorage else found, location)
            return self._storages[key]

        members: dict[str, Any] = {"persistent_load": persistent_load}
        base = _WeightsOnly if self._pickle_module is None else self._pickle_module.Unpickler
        if base is not _WeightsOnly:
            members["find_class"] = lambda it, module, name: names.resolve(
                module, name, functools.partial(base.find_class, it)
            )
        return type("Unpickler", (base,), members)(stream, **self._options).load()

    def _placed(self, storage: StorageView, location: str) -> StorageView:
        target = self._map_location
        if callable(target):
            if (moved := target(storage, location)) is not None:
                return type(storage)._over(moved._storage, storage._dtype)
            target = None
        elif isinstance(target, Mapping):
            target = target.get(location)
        if target is not None:
            return storage.to(device=target)
        try:
            device = resolve(location)
        except RuntimeError as error:
            raise self._fault(
                f"Attempting to deserialize object on the device {location!r}, but {error}. Pass map_location='cpu'."
            ) from None
        return storage.to(device=device)

    def _read_archive(self, archive: zipfile.ZipFile, memory: mmap.mmap | None) -> Any:
        # Every record is in one folder, which is named after the file as it was saved.
        records = {record.filename.partition("/")[2]: record for record in archive.infolist()}
        if "constants.pkl" in records:
            raise self._fault("it is a TorchScript archive, which rushlight does not support", NotImplementedError)
        if "data.pkl" not in records:
            raise self._fault(f"it is a zip file but not a checkpoint; it holds {archive.namelist()[:3]}")
        if not records["data.pkl"].CRC:  # PyTorch can be told to write no checksums
            for record in records.values():
                del record.CRC
        with self._unzipping():
            pickled = archive.read(records["data.pkl"])
            swapped = "byteorder" in records and archive.read(records["byteorder"]) == b"big"

        def storage(key: str, dtype: DType, count: int) -> StorageView:
            record = records.get(f"data/{key}")
            if record is None or record.file_size != count * dtype.itemsize:
                found = f"has {record.file_size} bytes" if record else "is missing"
                raise self._fault(f"it is corrupted: the storage {key!r} of {count} elements of {dtype} {found}")
            with self._unzipping(), archive.open(record) as stream:
                if memory is not None and not swapped and (mapping := _mapped(memory, record, dtype)) is not None:
                    while stream.read(2**20):  # for the checksum
                        pass
                    return mapping
                result = _blank(dtype, count)
                fill(result._storage, stream, swapped=swapped)
                return result

        return self._unpickle(io.BytesIO(pickled), storage)

    def _read_legacy(self, file: IO[bytes]) -> Any:
        """Three headers, the object, the keys of its storages, and then each of those after its length."""
        try:
            for _ in range(3):
                _Survey(file).load()
            start, survey = file.tell(), _Survey(file, **self._options)
            survey.load()
            layout = [(key, *survey.storages[key]) for key in _Survey(file, **self._options).load()]
        except Exception as error:  # a broken pickle can raise nearly anything
            raise self._fault(f"it is truncated or corrupted: {error!r}") from None
        storages = {}
        for key, dtype, count in layout:
            if (stored := struct.unpack("<q", exactly(file, 8))[0]) != count:
                raise self._fault(f"it is corrupted: the storage {key!r} should have {count} elements, not {stored}")
            storages[key] = _blank(dtype, count)
            fill(storages[key]._storage, file)
        end = file.tell()
        file.seek(start)
        result = self._unpickle(file, lambda key, dtype, count: storages.pop(key))
        file.seek(end)
        return result


class _ForeignFile(pickle.UnpicklingError, RuntimeError):
    """PyTorch raises either, by chance of the file's first bytes."""


def _blank(dtype: DType, count: int) -> TypedStorage:
    return empty(count, dtype=dtype, device="cpu").storage()


def _mapped(memory: mmap.mmap, record: zipfile.ZipInfo, dtype: DType) -> TypedStorage | None:
    """A storage over a record's bytes, unless they are compressed or not aligned."""
    # A local header has 30 bytes, which end in the lengths of the name and the extra field that follow it.
    start = record.header_offset + 30 + sum(struct.unpack_from("<HH", memory, record.header_offset + 26))
    if record.compress_type != zipfile.ZIP_STORED or start % dtype.itemsize or start + record.file_size > len(memory):
        return None
    return from_numpy(np.frombuffer(memory, dtype.numpy, record.file_size // dtype.itemsize, start)).storage()
