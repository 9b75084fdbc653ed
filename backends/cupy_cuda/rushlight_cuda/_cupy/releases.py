"""Tells whether a library is of CuPy's own CUDA. CuPy loads whichever it finds first, such as one of PyTorch's."""

from __future__ import annotations

from cupy.cuda import driver


def cuda_release() -> int:
    """The major version of CUDA that CuPy was built for."""
    return int(driver.get_build_version()) // 1000


def mismatch(library: str, release: int) -> str | None:
    """Say what is wrong, if a library that belongs to this major version of CUDA does not suit CuPy."""
    if release == (own := cuda_release()):
        return None
    return (
        f"CuPy is built for CUDA {own}, but has loaded the {library} of CUDA {release}. Keep the libraries of one "
        f"CUDA only: replace cupy-cuda{own}x by 'cupy-cuda{release}x[ctk]', or remove those of CUDA {release}"
    )
