"""MNIST and its relatives: grey images of 28 by 28 pixels, in IDX files."""

from __future__ import annotations

import gzip
import io
import math
import os
import struct
import zlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

import rushlight as torch
from rushlight._tensor import Tensor
from rushlight.serialization._foreign import HEAD, recognised
from rushlight.vision.datasets.utils import download_and_extract_archive
from rushlight.vision.datasets.vision import VisionDataset, _Path, _Transform

__all__ = ["KMNIST", "MNIST", "FashionMNIST"]

_FILES = [f"{split}-{part}-ubyte.gz" for split in ("train", "t10k") for part in ("images-idx3", "labels-idx1")]


def _resources(digests: str) -> list[tuple[str, str]]:
    return list(zip(_FILES, digests.split(), strict=True))


def _read_idx(path: Path, rank: int) -> Tensor:
    """An IDX file of bytes: two zeros, the type 8, the rank, each size as a big-endian word, and then the elements."""
    start = 4 + 4 * rank
    with path.open("rb") as raw:
        # By its contents, since a browser may unpack a file and keep its name.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        content = bytearray(_take(file, start, path))
        if len(content) < start or content[:4] != bytes([0, 0, 8, rank]):
            head = bytes(content) + _take(file, HEAD, path)
            cause = recognised(head) or f"it begins {head[:16]!r}"
            raise RuntimeError(f"{path} is not an IDX file of bytes with {rank} dimensions: {cause}")
        shape = struct.unpack(f">{rank}I", content[4:])
        while len(content) - start <= math.prod(shape) and (piece := _take(file, 2**16, path)):
            content += piece
    if len(content) - start != math.prod(shape):
        raise RuntimeError(f"{path} is truncated or corrupted: its length does not fit the shape {shape}")
    return torch.from_numpy(np.frombuffer(content, np.uint8, offset=start)).view(shape).clone()


def _take(file: io.BufferedIOBase, count: int, path: Path) -> bytes:
    try:
        return file.read(count)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise RuntimeError(f"{path} is truncated or corrupted: {error}") from error


class MNIST(VisionDataset):
    """Handwritten digits, read from `root/MNIST/raw`, where the four files may be gzipped or not."""

    mirrors: ClassVar = ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"]
    resources: ClassVar = _resources("""f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432
        9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c""")
    classes: ClassVar = [
        f"{digit} - {word}" for digit, word in enumerate("zero one two three four five six seven eight nine".split())
    ]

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
        images, labels = _FILES[:2] if train else _FILES[2:]
        self.data, self.targets = self._read(images, 3), self._read(labels, 1).long()
        if len(self.data) != len(self.targets):
            raise RuntimeError(f"{self.raw_folder} has {len(self.data)} images but {len(self.targets)} labels")

    @property
    def raw_folder(self) -> str:
        """Where the files are kept."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The index of each class."""
        return {name: at for at, name in enumerate(self.classes)}

    # Older tutorials use these names.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def _find(self, name: str) -> Path | None:
        plain = name.removesuffix(".gz")
        spellings = (plain, plain.replace("-idx", ".idx"), name)  # some copies have a dot for the hyphen
        return next(filter(Path.is_file, (Path(self.raw_folder, each) for each in spellings)), None)

    def _read(self, name: str, rank: int) -> Tensor:
        if (path := self._find(name)) is None:
            raise RuntimeError(
                f"Dataset not found: {self.raw_folder} has no {name}. You can use download=True to download it"
            )
        return _read_idx(path, rank)

    def download(self) -> None:
        """Fetch each file that is missing or has the wrong checksum, from the first mirror that serves it."""
        for name, md5 in self.resources:
            if (found := self._find(name)) and found.suffix != ".gz":
                continue
            failures = []
            for mirror in self.mirrors:
                try:
                    download_and_extract_archive(mirror + name, self.raw_folder, md5=md5)
                    break
                except (OSError, RuntimeError) as error:
                    failures.append(f"\n{mirror}: {error}")
            else:
                raise RuntimeError(f"Error downloading {name} to {self.raw_folder}:{''.join(failures)}")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(Image.fromarray(self.data[index].numpy()), int(self.targets[index]))

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class FashionMNIST(MNIST):
    """Clothes, read from `root/FashionMNIST/raw`."""

    mirrors: ClassVar = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources: ClassVar = _resources("""8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe
        bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310""")
    classes: ClassVar = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")


class KMNIST(MNIST):
    """Cursive Japanese characters, read from `root/KMNIST/raw`."""

    mirrors: ClassVar = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources: ClassVar = _resources("""bdb82020997e1d708af4cf47b453dcf7 e144d726b3acfaa3e44228e80efcd344
        5c965bf0a639b31b8f53240b1b52f4d7 7320c461ea6c1c855c0b718fb2a4b134""")
    classes: ClassVar = "o ki su tsu na ha ma ya re wo".split()
