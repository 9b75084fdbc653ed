"""The default CPU backend: vectorised, threaded C."""

from rushlight.plugin import hookimpl
from rushlight_simd._backend import SimdBackend

__all__: list[str] = []


@hookimpl
def rushlight_backend() -> type[SimdBackend]:
    """Serve the device type `simd`."""
    return SimdBackend
