"""NVRTC. CuPy's own compiler functions are no use, since they flush denormals."""

from __future__ import annotations

from collections.abc import Sequence

from cupy.cuda import nvrtc

_OLDEST = 60  # the first with atomicAdd for doubles


def version() -> tuple[int, int]:
    """Raises RuntimeError if the library is missing."""
    major, minor = nvrtc.getVersion()
    return major, minor


def architecture_for(major: int, minor: int) -> str:
    """NVRTC's name for a GPU; or for one that it does not know, the newest PTX that the driver can finish for it."""
    wanted, known = 10 * major + minor, nvrtc.getSupportedArchs()
    if wanted < (oldest := max(_OLDEST, min(known))):
        raise RuntimeError(f"compute capability {wanted / 10} is too old: {oldest / 10} is needed")
    return f"sm_{wanted}" if wanted in known else f"compute_{max(each for each in known if each < wanted)}"


def compile_for(architecture: str, source: str, options: Sequence[str]) -> bytes:
    """Machine code, or PTX."""
    program = nvrtc.createProgram(source, "rushlight.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*options, f"--gpu-architecture={architecture}"])
        image = nvrtc.getCUBIN(program) if architecture.startswith("sm_") else nvrtc.getPTX(program)
        return bytes(image) + b"\0"  # CuPy drops the last byte of either
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"NVRTC could not compile a kernel: {error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)
