"""`stft` and `istft`, which are functions of `rushlight` and methods of Tensor."""

from __future__ import annotations

from rushlight._define import op
from rushlight._tensor import Tensor
from rushlight.fft import _short_time


@op
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The Fourier transforms of windowed frames of a signal: frequencies down the rows, and time along them.

    Frames have `n_fft` samples and start `hop_length` apart, by default a quarter of that. With `center` the signal
    is first padded by half a frame at either end. A real signal needs `return_complex` to be given.
    """
    framing = n_fft, hop_length, win_length, window, center
    return _short_time.stft(input, *framing, pad_mode, normalized, onesided, return_complex, align_to_window)


@op
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft`, with the same arguments, is nearest to the input; cut or padded to `length`."""
    framing = n_fft, hop_length, win_length, window, center
    return _short_time.istft(input, *framing, normalized, onesided, length, return_complex)
