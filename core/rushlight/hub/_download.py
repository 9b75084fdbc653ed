"""Fetches a file, which appears under its name only once it is whole and checked."""

from __future__ import annotations

import http.client
import shutil
import urllib.request
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from rushlight.serialization._replacing import replacing

_PATIENCE = 30  # seconds of silence from a server
_HEADERS = {"User-Agent": "rushlight"}  # many hosts refuse urllib's own name


def download(url: str, path: Path, check: Callable[[Path], None], *, progress: bool = True) -> None:
    """`check` is given the draft, and raises to refuse it. After any failure, `path` is as it was."""
    if path.is_dir():
        raise IsADirectoryError(f"cannot download {url} to {path}, which is a folder; pass a filename")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot download {url} to {path}, as its folder does not exist")
    request = urllib.request.Request(url, headers=_HEADERS)
    with replacing(path) as draft:
        try:
            with urllib.request.urlopen(request, timeout=_PATIENCE) as response, draft.open("wb") as file:
                size = int(response.headers.get("Content-Length", 0))
                with tqdm.wrapattr(file, "write", total=size or None, desc=path.name, disable=not progress) as watched:
                    shutil.copyfileobj(response, watched)
        except http.client.HTTPException as error:
            raise ConnectionError(f"{url} sent a broken response: {error!r}") from error
        except OSError as error:
            error.add_note(f"This happened while downloading {url} to {path}")
            raise
        if (received := draft.stat().st_size) < size:
            raise ConnectionError(f"{url} stopped after {received} of {size} bytes")
        check(draft)
