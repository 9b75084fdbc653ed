"""Recognises what users get in place of the file that they wanted."""

from __future__ import annotations

import re

HEAD = 512
"""How many of a file's first bytes `recognised` looks at."""

_TEXT = rb"(\xef\xbb\xbf)?\s*"
_KINDS = {
    rb"\Z": "it is empty",
    rb"\0{16,}\Z": "it starts with nothing but zeros, as an unfinished download or copy does",
    _TEXT + rb"version https://git-lfs": "it is a Git LFS pointer, not the file itself; run `git lfs pull`",
    rb"[./]*(git/)?annex/objects/": "it is a git-annex pointer, not the file itself; run `git annex get`",
    rb".{6}\0\0\{": "it is a safetensors file, whose name must end in .safetensors",
    _TEXT + rb"<[!?a-zA-Z]": "it is a web page or XML, perhaps an error from a download",
    _TEXT + rb'\{\s*"': "it is JSON, perhaps an error from a download",
    rb"\0\x05\x16\x07": "it holds macOS's metadata about another file, whose name lacks the `._`",
    rb"\x93NUMPY": "it is a NumPy array; use numpy.load()",
    rb"\x89HDF": "it is an HDF5 file",
    rb"GGUF": "it is a GGUF file",
}
_PACKED = {
    rb"\x1f\x8b": "it is compressed with gzip; unpack it",
    rb"BZh\d": "it is compressed with bzip2; unpack it",
    rb"\xfd7zXZ": "it is compressed with xz; unpack it",
    rb"\x28\xb5\x2f\xfd": "it is compressed with Zstandard; unpack it",
    rb"7z\xbc\xaf|Rar!|.{257}ustar": "it is a tar, 7z or RAR archive; unpack it",
    rb"PK\x03\x04": "it is a zip archive",
}


def recognised(head: bytes, *, packed: bool = True) -> str | None:
    """What a file that starts with these bytes is, as a clause for an error. `packed` includes archives."""
    kinds = _KINDS | _PACKED if packed else _KINDS
    return next((kind for pattern, kind in kinds.items() if re.match(pattern, head[:HEAD], re.DOTALL)), None)
