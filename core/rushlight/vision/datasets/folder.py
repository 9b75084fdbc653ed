"""Data sets that are a folder for each class."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from rushlight.serialization._foreign import HEAD, recognised
from rushlight.vision.datasets.vision import VisionDataset, _Path, _Transform

__all__ = [
    "IMG_EXTENSIONS",
    "DatasetFolder",
    "ImageFolder",
    "default_loader",
    "find_classes",
    "has_file_allowed_extension",
    "is_image_file",
    "make_dataset",
    "pil_loader",
]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_Extensions = str | Sequence[str] | None
_Filter = Callable[[str], bool] | None


def has_file_allowed_extension(filename: str, extensions: str | Sequence[str]) -> bool:
    """Whether a name ends with one of the extensions, in either case."""
    endings = [extensions] if isinstance(extensions, str) else extensions
    return filename.lower().endswith(tuple(each.lower() for each in endings))


def is_image_file(filename: str) -> bool:
    """Whether a name ends with one of `IMG_EXTENSIONS`."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def pil_loader(path: _Path) -> Image.Image:
    """Read an image as RGB with 8 bits a channel. An error names the file."""
    with open(path, "rb") as file:
        try:
            return _as_rgb(Image.open(file))
        except UnidentifiedImageError:
            file.seek(0)
            cause = recognised(file.read(HEAD)) or "it is not an image"
            raise UnidentifiedImageError(f"cannot identify image file {path}: {cause}") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise OSError(f"cannot read image file {path}: {error}") from error


default_loader = pil_loader


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips deep pixels at 255, which turns most such images white.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range; pass a loader that scales them")
    image.info.pop("transparency", None)  # alpha is dropped, and Pillow would warn of that for a palette
    return image.convert("RGB")


def _is_clutter(folder: str) -> bool:
    """Whether a tool made this folder: Jupyter, git, macOS's archiver or a Synology drive."""
    return folder.startswith(".") or folder in ("__MACOSX", "@eaDir")


def find_classes(directory: _Path) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the class folders, and the index of each."""
    with os.scandir(directory) as entries:
        classes = sorted(entry.name for entry in entries if entry.is_dir() and not _is_clutter(entry.name))
    if not classes:
        raise FileNotFoundError(f"Couldn't find any class folder in {directory}. Files go in <root>/<class>/.")
    return classes, {name: at for at, name in enumerate(classes)}


def _files(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, str]]:
    """Each file's folder and name. Links are followed, except back up the tree."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        found = [(entry.name, entry.is_dir()) for entry in entries]
    for name, is_folder in found:
        if is_folder and not _is_clutter(name):
            yield from _files(os.path.join(folder, name), above | {real})
        elif not is_folder and not name.startswith("._"):  # macOS keeps the metadata of x.jpg in ._x.jpg
            yield folder, name


def make_dataset(
    directory: _Path,
    class_to_idx: Mapping[str, int] | None = None,
    extensions: _Extensions = None,
    is_valid_file: _Filter = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """The path and class index of every file that has one of `extensions`, or that `is_valid_file` accepts."""
    if (extensions is None) == (is_valid_file is None):
        raise ValueError("Both extensions and is_valid_file cannot be None or not None at the same time")
    accepts = is_valid_file or (lambda path: has_file_allowed_extension(path, extensions or ()))
    root = os.path.expanduser(directory)
    samples, empty = [], []
    for name, index in sorted((find_classes(root)[1] if class_to_idx is None else class_to_idx).items()):
        folder = os.path.join(root, name)
        files = sorted(_files(folder, frozenset([os.path.realpath(root)]))) if os.path.isdir(folder) else []
        paths = [path for each in files if accepts(path := os.path.join(*each))]
        samples += [(path, index) for path in paths]
        empty += [name] * (not paths)
    if empty and not allow_empty:
        endings = extensions if isinstance(extensions, str) else ", ".join(extensions or ())
        hint = f" Supported extensions are: {endings}" if endings else ""
        raise FileNotFoundError(f"Found no valid file for the classes {', '.join(empty)}.{hint}")
    return samples


class DatasetFolder(VisionDataset):
    """The files under `root/<class>/`, as `loader` reads them, each with the index of its class."""

    def __init__(
        self,
        root: _Path,
        loader: Callable[[str], Any],
        extensions: _Extensions = None,
        transform: _Transform = None,
        target_transform: _Transform = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root, self.class_to_idx, extensions=extensions, is_valid_file=is_valid_file, allow_empty=allow_empty
        )
        self.targets = [target for _, target in self.samples]

    find_classes = staticmethod(find_classes)
    make_dataset = staticmethod(make_dataset)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


class ImageFolder(DatasetFolder):
    """The images under `root/<class>/`, as RGB, each with the index of its class."""

    def __init__(
        self,
        root: _Path,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
