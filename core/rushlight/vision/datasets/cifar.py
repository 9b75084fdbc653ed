"""CIFAR: colour images of 32 by 32 pixels, in pickles that are read without running any code."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from PIL import Image

from rushlight.serialization._foreign import HEAD, recognised
from rushlight.serialization._unpicklers import Bounded
from rushlight.vision.datasets.utils import check_integrity, download_and_extract_archive
from rushlight.vision.datasets.vision import VisionDataset, _Path, _Transform

__all__ = ["CIFAR10", "CIFAR100"]

_Part = TypeVar("_Part")


class _Call:
    """What a pickle asked for, noted instead of done."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(Bounded):
    _ARRAY_PARTS = ("_frombuffer", "_reconstruct", "dtype", "encode", "ndarray")

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in ("numpy", "_codecs") and name in self._ARRAY_PARTS:
            return lambda *arguments: _Call(*arguments)  # not the class, whose attributes a pickle could set
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _images(array: _Call) -> np.ndarray[Any, Any]:
    """The `(N, 32, 32, 3)` pixels of a pickled array that has a row for each image, one channel after another."""
    if array.state is None:  # protocol 5
        content, dtype, shape, order = array.arguments
    else:
        _, shape, dtype, by_columns, content = array.state
        order = "F" if by_columns else "C"
    if dtype.arguments[0] != "u1":
        raise ValueError(f"its pixels are {dtype.arguments[0]}, not bytes")
    # Python 2 wrote the bytes as a string; Python 3 writes them as they are, or as a call that encodes a string.
    content = content.arguments[0] if isinstance(content, _Call) else content
    flat = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, np.uint8)
    rows = flat.reshape(shape, order=order)
    return rows.reshape(len(rows), 3, 32, 32).transpose(0, 2, 3, 1)


def _list(value: Any, kind: type[_Part]) -> list[_Part]:
    if not (isinstance(value, list) and all(isinstance(each, kind) for each in value)):
        raise ValueError(f"its labels are not a list of {kind.__name__}")
    return value


def _batch(fields: dict[str, Any]) -> tuple[np.ndarray[Any, Any], list[int]]:
    images, labels = _images(fields["data"]), _list(fields["labels" if "labels" in fields else "fine_labels"], int)
    if len(images) != len(labels):
        raise ValueError(f"it has {len(images)} images but {len(labels)} labels")
    return images, labels


class CIFAR10(VisionDataset):
    """Photographs in ten classes, read from `root/cifar-10-batches-py`."""

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    train_list: ClassVar = [
        ["data_batch_1", "c99cafc152244af753f735de768cd75f"],
        ["data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"],
        ["data_batch_3", "54ebc095f3ab1f0389bbae665268c751"],
        ["data_batch_4", "634d18415352ddfa80567beed471001a"],
        ["data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"],
    ]
    test_list: ClassVar = [["test_batch", "40351d587109b95175f43aff81a1287e"]]
    meta: ClassVar = {"filename": "batches.meta", "key": "label_names", "md5": "5ff9c542aee3614f3951f8cda6e48888"}

    def __init__(
        self,
        root: _Path,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        batches = [self._read(name, md5, _batch) for name, md5 in (self.train_list if train else self.test_list)]
        self.data = np.concatenate([images for images, _ in batches])
        self.targets = [label for _, labels in batches for label in labels]
        name, key, md5 = self.meta["filename"], self.meta["key"], self.meta["md5"]
        self.classes = self._read(name, md5, lambda fields: _list(fields[key], str))
        self.class_to_idx = {name: at for at, name in enumerate(self.classes)}

    def _read(self, name: str, md5: str, parse: Callable[[Any], _Part]) -> _Part:
        path = Path(self.root, self.base_folder, name)
        if not check_integrity(path, md5):
            fault = "is missing"
            if path.is_file():
                cause = recognised(path.read_bytes()[:HEAD])
                fault = f"does not have the MD5 checksum {md5}" + (f": {cause}" if cause else "")
            raise RuntimeError(f"Dataset not found or corrupted: {path} {fault}. You can use download=True to get it")
        with path.open("rb") as file:
            head = file.peek(HEAD)
            try:
                return parse(_Unpickler(file, encoding="latin1").load())
            except Exception as error:  # a broken pickle can raise nearly anything
                raise RuntimeError(f"{path} is not a CIFAR file: {recognised(head) or error}") from error

    def download(self) -> None:
        """Fetch and unpack the archive, unless every file is there with the right checksum."""
        files = [*self.train_list, *self.test_list, [self.meta["filename"], self.meta["md5"]]]
        if not all(check_integrity(Path(self.root, self.base_folder, name), md5) for name, md5 in files):
            download_and_extract_archive(self.url, self.root, filename=self.filename, md5=self.tgz_md5)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index]), self.targets[index])

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class CIFAR100(CIFAR10):
    """Photographs in a hundred classes, read from `root/cifar-100-python`."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list: ClassVar = [["train", "16019d7e3df5f24257cddd939b257f8d"]]
    test_list: ClassVar = [["test", "f0ef6b0ae62326f3e7ffdfab6717acfc"]]
    meta: ClassVar = {"filename": "meta", "key": "fine_label_names", "md5": "7973b15100ade9c7d40fb424638fde48"}
