import numpy as np

from . import cuda, ndarray
from .cuda import _machine


def _transform(function, a, n, axis, norm):
    x = _machine.device_view(a.data.ptr, a.dtype, a.shape[::-1]).T
    like = function(np.zeros_like(x), n, axis, norm)
    out = ndarray(like.shape, like.dtype, cuda.alloc(like.nbytes))
    y = _machine.device_view(out.data.ptr, out.dtype, out.shape[::-1]).T

    def run():
        if function is np.fft.irfft:
            assert not x[:, [0] if n % 2 else [0, -1]].imag.any(), "cuFFT needs a Hermitian input"
        y[:] = function(x, n, axis, norm)

    _machine.enqueue(run)
    return out


def fft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.fft, a, n, axis, norm)


def ifft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.ifft, a, n, axis, norm)


def rfft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.rfft, a, n, axis, norm)


def irfft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.irfft, a, n, axis, norm)
