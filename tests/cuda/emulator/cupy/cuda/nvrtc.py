"""An image is a shared library for the host."""

import subprocess
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

from . import _machine

SOURCES = Path(__file__).parents[2]
_SHIM = (SOURCES / "shim.h").read_text()
_ENTRY = """
extern "C" const int argument_bytes = sizeof(Arguments);
extern "C" void entry(const void *bytes) { Arguments copy; memcpy(&copy, bytes, sizeof copy); kernel(copy); }
"""
_FLAGS = """-xc++ -std=c++17 -ffp-contract=off -fno-exceptions -fno-asynchronous-unwind-tables -w -nostdlib
-fsanitize=alignment,bounds,shift,signed-integer-overflow,integer-divide-by-zero -fsanitize-undefined-trap-on-error
-fvisibility-inlines-hidden -fno-gnu-unique -Wl,-Bsymbolic""".split()


class NVRTCError(RuntimeError):
    pass


def _build(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        command = ["g++", "-shared", "-fPIC", "-pipe", *flags, "-", "-lgcc", "-o", library]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        return None if done.returncode else library.read_bytes(), done.stderr


def getVersion():
    """One that no real NVRTC has, so the two never share an entry of the cache."""
    return _machine.releases.nvrtc, 100 + zlib.crc32(f"{_SHIM}{_ENTRY}{_FLAGS}".encode())


def getSupportedArchs():
    return 50, 60, 80, 90


def createProgram(src, name, headers, include_names):
    return SimpleNamespace(source=src)


def compileProgram(prog, options):
    prog.image, prog.log = _build(_SHIM + prog.source + _ENTRY, *_FLAGS)
    if not prog.image:
        raise NVRTCError("NVRTC_ERROR_COMPILATION (6)")


def getCUBIN(prog):
    return prog.image[:-1]


def getPTX(prog):
    return getCUBIN(prog)


def getProgramLog(prog):
    return prog.log


def destroyProgram(prog):
    pass
