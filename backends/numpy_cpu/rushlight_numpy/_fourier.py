"""The Fourier transforms, as functions on arrays. NumPy's `norm="forward"` leaves its inverses unscaled."""

import numpy as np

from rushlight_numpy._arrays import Functions

FUNCTIONS: Functions = {
    "fft": lambda x, *, inverse: np.fft.ifft(x, norm="forward") if inverse else np.fft.fft(x),
    "rfft": lambda x, *, k: np.fft.rfft(x),
    "irfft": lambda x, *, n: np.fft.irfft(x, n, norm="forward"),
}
