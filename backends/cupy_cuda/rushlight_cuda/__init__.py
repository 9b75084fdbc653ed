"""The CUDA backend: generated kernels and cuBLAS, through CuPy."""

from rushlight.plugin import hookimpl
from rushlight_cuda._backend import CudaBackend

__all__: list[str] = []


@hookimpl
def rushlight_backend() -> type[CudaBackend]:
    """Serve the device type `cuda`."""
    return CudaBackend
