"""The Fourier transforms, as functions on arrays."""

from collections.abc import Callable

import numpy as np

from rushlight_numpy._arrays import Array, Functions


def _unscaled(transform: Callable[..., Array], x: Array, n: int, *, inverse: bool) -> Array:
    """NumPy stays in single precision, which is three times as fast, only if it has a factor to apply.

    So where dividing by n can be undone exactly, it is asked to.
    """
    plain, divided = ("forward", "backward") if inverse else ("backward", "forward")
    if n.bit_count() > 1 or x.real.dtype != np.float32:
        return transform(x, n, norm=plain)
    result = transform(x, n, norm=divided)
    result *= n
    return result


FUNCTIONS: Functions = {
    "fft": lambda x, *, inverse: _unscaled(np.fft.ifft if inverse else np.fft.fft, x, x.shape[-1], inverse=inverse),
    "rfft": lambda x, *, k: _unscaled(np.fft.rfft, x, x.shape[-1], inverse=False),
    "irfft": lambda x, *, n: _unscaled(np.fft.irfft, x, n, inverse=True),
}
