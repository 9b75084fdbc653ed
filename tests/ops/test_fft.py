import itertools

import numpy as np
import pytest

import rushlight as torch
from rushlight import fft
from rushlight.autograd import gradcheck, gradgradcheck
from rushlight.testing import assert_close


def drawn(*shape, complex=False):
    real, imag = np.random.default_rng(shape).normal(size=(2, *shape))
    return real + 1j * imag if complex else real


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_agree_with_numpy(name):
    signal = drawn(6, 5, complex=name not in ("rfft", "ihfft"))
    single = torch.tensor(signal, dtype=torch.complex64 if np.iscomplexobj(signal) else torch.float32)
    for n, dim, norm in itertools.product([None, 1, 4, 7, 16], [0, -1], [None, "forward", "ortho"]):
        expected = getattr(np.fft, name)(signal, n, dim, norm)
        np.testing.assert_allclose(getattr(fft, name)(single, n, dim, norm).numpy(), expected, atol=1e-5)


def test_a_constant_has_an_exact_spectrum():
    assert fft.fft(torch.ones(8)).tolist() == [8] + [0] * 7
    assert fft.rfft(torch.arange(4)).tolist() == [6, -2 + 2j, -2]


def test_a_long_prime_length_is_not_quadratic():
    signal = torch.tensor(drawn(200_003))
    assert_close(fft.irfft(fft.rfft(signal), len(signal)), signal)


@pytest.mark.parametrize("s", [(2, 4), (3, 3)])
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn", "hfftn", "ihfftn"])
def test_gradients_of_two_orders(name, s):
    signal = torch.tensor(drawn(2, 3, complex=name not in ("rfftn", "ihfftn")), requires_grad=True)
    torch.manual_seed(0)
    for check in (gradcheck, gradgradcheck):
        assert check(lambda x: getattr(fft, name)(x, s, norm="ortho"), signal)


def test_an_empty_batch_has_an_empty_transform():
    assert fft.rfft(torch.ones(0, 6)).shape == (0, 4)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_shifts(n):
    frequencies = fft.fftfreq(n, 0.5, dtype=torch.float64)
    assert_close(frequencies, torch.tensor(np.fft.fftfreq(n, 0.5)))
    assert_close(fft.rfftfreq(n), torch.tensor(np.fft.rfftfreq(n)).float())
    assert fft.fftshift(frequencies).tolist() == sorted(frequencies.tolist())
    assert_close(fft.ifftshift(fft.fftshift(frequencies)), frequencies)


@pytest.mark.parametrize(("n_fft", "hop", "length"), [(16, 4, 100), (15, 4, 61), (32, 1, 20), (16, 7, 99)])
def test_istft_undoes_stft(n_fft, hop, length):
    signal, window = torch.tensor(drawn(2, length)), torch.tensor(np.hamming(n_fft))
    spectra = torch.stft(signal, n_fft, hop, window=window, return_complex=True)
    assert_close(torch.istft(spectra, n_fft, hop, window=window, length=length), signal)


@pytest.mark.parametrize(
    "options",
    [
        *({"pad_mode": mode} for mode in ("reflect", "constant", "replicate", "circular")),
        {"center": False, "align_to_window": True},
        {"center": False, "onesided": False, "normalized": True},
    ],
)
@pytest.mark.parametrize(("n_fft", "width"), [(8, 8), (9, 4), (8, 5)])
def test_stft_frames_as_pytorch_does(oracle, options, n_fft, width):
    ours, theirs = (
        library.stft(
            library.tensor(drawn(2, 21)), n_fft, 3, width, library.tensor(drawn(width)), return_complex=True, **options
        ).numpy()
        for library in (torch, oracle)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.filterwarnings("ignore:The length of signal is shorter")
@pytest.mark.parametrize("options", [{}, {"center": False}, {"length": 7}, {"length": 40}, {"return_complex": True}])
@pytest.mark.parametrize("n_fft", [8, 9])
def test_istft_of_any_spectra_is_pytorchs(oracle, options, n_fft):
    spectra, window = drawn(n_fft, 5, complex=True), 3 + drawn(n_fft)
    ours, theirs = (
        library.istft(library.tensor(spectra), n_fft, 3, window=library.tensor(window), **options).numpy()
        for library in (torch, oracle)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fft.fft(x, -1), "Invalid number of data points"),
        (lambda x: fft.irfft(x[:1]), "Invalid number of data points"),
        (lambda x: fft.fft(x, norm="unit"), "Invalid normalization mode"),
        (lambda x: fft.rfft(x * 1j), "expects a real input"),
        (lambda x: fft.fft(x.half()), "Unsupported dtype"),
        (lambda x: fft.fftn(x, (2, 2), 0), "same length"),
        (lambda x: torch.stft(x, 4), "return_complex"),
        (lambda x: torch.stft(x, 16, return_complex=True), "Padding size"),
        (lambda x: torch.istft(torch.stft(x, 4, return_complex=True), 4, window=torch.zeros(4)), "overlap add"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(8))
