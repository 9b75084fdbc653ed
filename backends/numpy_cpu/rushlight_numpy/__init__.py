"""The reference backend: every kernel in NumPy, plain enough to check by eye."""

from rushlight.plugin import hookimpl
from rushlight_numpy._backend import NumpyBackend

__all__: list[str] = []


@hookimpl
def rushlight_backend() -> type[NumpyBackend]:
    """Serve the device type `numpy`."""
    return NumpyBackend
