"""Writes a file so that no interruption costs the old one, and so that all who hold the old one see the new."""

from __future__ import annotations

import fcntl
import io
import os
import shutil
import signal
import stat
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_loading: set[int] = set()
"""The descriptors through which `load` is reading, and which therefore want the old contents."""


@contextmanager
def loading(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """A file to read, which another thread may replace meanwhile."""
    with open(path, "rb") as file:
        _loading.add(descriptor := file.fileno())
        try:
            yield file
        finally:
            _loading.discard(descriptor)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A new file to write, whose contents reach `path` only once they are whole and on the disk.

    A pipe or a device has nothing to lose, and is given as it is.
    """
    given, target = Path(path), Path(os.path.realpath(path))
    if given.is_dir() or (given.exists() and not os.access(given, os.W_OK, effective_ids=True)):
        raise RuntimeError(f"File {given} cannot be opened: it is {'a folder' if given.is_dir() else 'read-only'}.")
    if given.exists() and not given.is_file():
        yield given
        return
    if not given.exists() and not target.parent.is_dir():
        raise RuntimeError(f"Parent directory {given.parent} does not exist.")
    # A descriptor's file may have no name, and a file may be writable in a folder that is not.
    beside = not given.exists() or (target.exists() and os.access(target.parent, os.W_OK, effective_ids=True))
    with tempfile.TemporaryDirectory(".tmp", f".{target.name[:50]}.", target.parent if beside else None) as folder:
        (draft := Path(folder, "new")).touch()
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if not given.exists():
            draft.chmod(stat.S_IMODE(mode))  # the writer may have put a private file in its place
            draft.replace(target)
        else:
            _supersede(given, target if beside else None, draft)


def _supersede(old: Path, name: Path | None, draft: Path) -> None:
    """Rename the draft over an existing file, unless that would part it from its holders, its links or its owner."""
    status = old.stat()
    mapped = _is_mapped(old, status)  # such a file must not change, since tensors may lie in it
    held = status.st_nlink > 1 or _is_written(old) or (not mapped and _is_open_here(status))
    if name and (mapped or not held):
        with suppress(OSError):  # only root gives files away, and a mount point cannot be replaced
            _take_attributes(old, draft, strict=not mapped)
            draft.replace(name)
            if held:
                warnings.warn(f"{old} is mapped into memory, so its other names keep the old contents", stacklevel=5)
            return
    if mapped:
        raise RuntimeError(f"cannot overwrite {old}, because it is mapped into memory; load it without mmap=True")
    with draft.open("rb") as source, open(os.open(old, os.O_WRONLY), "wb", buffering=0) as file:
        if name and _stands_in(draft, name, aside := draft.with_name("old")):
            _overwrite(file, source)
            aside.replace(name)
            return
        try:
            _overwrite(file, source)
        except OSError as error:
            error.add_note(f"{old} may be damaged. The new contents are in {draft.replace(f'{draft.parent}.new')}")
            raise


def _take_attributes(old: Path, draft: Path, *, strict: bool) -> None:
    """Give the draft a file's owner, permissions and extended attributes. Unless `strict`, the owner may differ."""
    status, times = old.stat(), draft.stat()
    shutil.copystat(old, draft)
    os.utime(draft, ns=(times.st_atime_ns, times.st_mtime_ns))
    if (status.st_uid, status.st_gid) != (times.st_uid, times.st_gid):
        with suppress(*[] if strict else [PermissionError]):
            os.chown(draft, status.st_uid, status.st_gid)


def _stands_in(draft: Path, name: Path, aside: Path) -> bool:
    """Let the draft answer to a file's name while that is overwritten, if the file system allows it."""
    try:
        _take_attributes(name, draft, strict=False)
        os.link(name, aside)
        draft.replace(name)
    except OSError:
        return False
    return True


def _overwrite(file: IO[bytes], source: IO[bytes]) -> None:
    """Copy over a file. Its growth comes first, so that a full disk is met before any old byte is lost."""
    size, wanted = os.fstat(file.fileno()).st_size, os.fstat(source.fileno()).st_size

    def copy(start: int, end: int) -> None:
        source.seek(start)
        while start < end:
            start += os.pwrite(file.fileno(), source.read(min(2**20, end - start)), start)
            source.seek(start)

    try:
        copy(size, wanted)
    except BaseException:
        file.truncate(size)
        raise
    try:
        copy(0, min(size, wanted))
    except (KeyboardInterrupt, SystemExit):  # there is no way back, so they wait
        copy(0, min(size, wanted))
        raise
    finally:
        file.truncate(wanted)
    os.fsync(file.fileno())


def _is_open_here(status: os.stat_result) -> bool:
    with suppress(OSError):
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - _loading:
            with suppress(OSError):  # the listing's own descriptor is closed by now
                if os.path.samestat(os.fstat(descriptor), status):
                    return True
    return False


def _is_written(path: Path) -> bool:
    """Whether any process has a file open for writing, which is when Linux refuses a read lease."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    try:
        with path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease sends SIGIO otherwise, which kills
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_mapped(path: Path, status: os.stat_result) -> bool:
    """Whether this process has mapped a file into memory."""
    try:
        lines = Path("/proc/self/maps").read_bytes().splitlines()
    except OSError:
        return bool(status.st_size) and _is_open_here(status)  # Python's mmap keeps a descriptor
    # Inodes repeat among devices, and an overlay reports another device than Linux lists here.
    device, name = b"%02x:%02x" % (os.major(status.st_dev), os.minor(status.st_dev)), os.fsencode(path.resolve())
    mappings = (line.split(maxsplit=5)[3:] for line in lines)
    return any(int(inode) == status.st_ino and (on == device or rest == [name]) for on, inode, *rest in mappings)
