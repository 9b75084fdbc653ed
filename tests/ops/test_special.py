"""The special functions and the windows: accuracy on every device, derivatives, and life without SciPy."""

import math
import sys
from functools import partial

import numpy as np
import pytest
import scipy.signal
import scipy.special

import rushlight as torch

pytestmark = pytest.mark.filterwarnings("ignore:the kernel .* runs on the host")

DEVICES = ["cpu", "numpy", "example"]
POSITIVE = np.concatenate([np.geomspace(1e-15, 1e15, 301), np.linspace(0.01, 12, 1200)])
EITHER_SIGN = np.concatenate([POSITIVE, -POSITIVE[POSITIVE < 1e4]])
MODERATE = np.linspace(-12, 12, 241)

# Each function, SciPy's, its inputs, and below what size a result's error is absolute.
SWEEPS = {
    "gammaln": (scipy.special.gammaln, EITHER_SIGN, 1),
    "digamma": (scipy.special.psi, POSITIVE, 1),
    "erfinv": (scipy.special.erfinv, np.tanh(np.linspace(-8, 8, 1001)), 0),
    "log_ndtr": (scipy.special.log_ndtr, np.concatenate([-POSITIVE, np.linspace(0, 3, 31)]), 0),
    "i1": (scipy.special.i1, 7 * MODERATE, 0),
    "modified_bessel_k1": (scipy.special.k1, POSITIVE[POSITIVE < 50], 0),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SWEEPS)
def test_accuracy(name, dtype, device):
    reference, inputs, floor = SWEEPS[name]
    inputs, tolerance = inputs.astype(dtype), 32 * np.finfo(dtype).eps
    ours = getattr(torch.special, name)(torch.tensor(inputs, device=device))
    np.testing.assert_allclose(ours.cpu().numpy(), reference(inputs.astype(float)), tolerance, floor * tolerance)


@pytest.mark.parametrize("device", DEVICES)
def test_zeros_poles_and_reflection(device):
    x = partial(torch.tensor, dtype=torch.float64, device=device)
    assert x([1, 2, 0, -3, -math.inf]).lgamma().tolist() == [0, 0, math.inf, math.inf, math.inf]
    assert x([0.0, -0.0]).digamma().tolist() == [-math.inf, math.inf]
    assert x([-2, -math.inf]).digamma().isnan().all()
    assert x(-0.5).digamma().item() == pytest.approx(2 - np.euler_gamma - 2 * math.log(2), abs=1e-14)
    trigamma = x([1, -0.5, -3]).polygamma(1).tolist()
    assert trigamma == pytest.approx([math.pi**2 / 6, math.pi**2 / 2 + 4, math.inf], rel=1e-14)


def test_zeta_far_below_zero_does_not_add_term_by_term():
    q = torch.tensor([-2.5, 0.5 - 2.0**50], dtype=torch.float64)
    expected = [math.pi**2 / 2 + 4 + 4 / 9 + 4 / 25, math.pi**2]
    assert torch.special.zeta(2, q).tolist() == pytest.approx(expected, rel=1e-14)


def test_the_lower_tail_of_the_normal_distribution_keeps_its_digits():
    x = torch.tensor([-10.0, -1e6], requires_grad=True)
    assert torch.special.ndtr(x)[0].item() == pytest.approx(7.619853e-24, rel=1e-4, abs=0)
    torch.special.log_ndtr(x).sum().backward()
    assert x.grad.tolist() == pytest.approx([10.098093, 1e6], rel=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        *(
            getattr(torch.special, name)
            for name in ("gammaln", "digamma", "erfinv", "erfcx", "entr", "log_ndtr", "ndtri", "i0", "i0e", "i1", "i1e")
        ),
        lambda x: torch.special.log_ndtr(-5 * x),
        lambda x: torch.mvlgamma(x + 2, 3),
        lambda x: torch.igamma(x.new_tensor(2.5), x) + 2 * torch.igammac(x.new_tensor(0.5), x),
        lambda x: torch.special.zeta(3, x + 1),
        lambda x: torch.special.xlog1py(x, x * x),
    ],
)
def test_first_and_second_derivatives(function):
    x = torch.tensor([0.2, 0.7], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function, [x])
    assert torch.autograd.gradgradcheck(function, [x])


def test_a_derivative_that_is_missing_says_so():
    shape = torch.ones(1, requires_grad=True)
    with pytest.raises(NotImplementedError, match="igamma: input"):
        torch.igamma(shape, torch.ones(1)).backward()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.eager
def test_without_scipy_the_common_functions_work_and_the_rare_ones_name_the_extra(monkeypatch, device):
    monkeypatch.setitem(sys.modules, "scipy", None)
    x = torch.tensor([0.5], device=device, requires_grad=True)
    (x.erf() + x.erfc() + x.erfinv() + x.lgamma() + x.digamma()).backward()
    assert x.grad.item() == pytest.approx(1.112585 - 1.963510 + math.pi**2 / 2, rel=1e-5)
    assert torch.kaiser_window(3, False, device=device)[1] == 1
    with pytest.raises(ImportError, match="pip install scipy"):
        torch.special.bessel_j0(x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("chebyshev_polynomial_t", scipy.special.eval_chebyt),
        ("shifted_chebyshev_polynomial_u", scipy.special.eval_sh_chebyu),
        ("hermite_polynomial_h", scipy.special.eval_hermite),
        ("hermite_polynomial_he", scipy.special.eval_hermitenorm),
        ("laguerre_polynomial_l", scipy.special.eval_laguerre),
        ("legendre_polynomial_p", scipy.special.eval_legendre),
    ],
)
def test_polynomials_of_several_degrees_at_once(name, reference, device):
    x, degrees = np.array([[-1.5], [-0.3], [0.9], [1]]), np.array([0, 1, 2, 7, 40])
    ours = getattr(torch.special, name)(torch.tensor(x, device=device), torch.tensor(degrees, device=device))
    np.testing.assert_allclose(ours.cpu().numpy(), reference(degrees, x), rtol=1e-11)


def test_odd_degrees():
    degrees = torch.tensor([-1, -0.5, 2.7, math.nan, math.inf])
    assert torch.special.chebyshev_polynomial_t(0.5, degrees).tolist() == [0, 1, -0.5, 0, 0]
    with pytest.raises(ValueError, match="at most"):
        torch.special.legendre_polynomial_p(torch.ones(1), 10**12)


@pytest.mark.parametrize("sym", [True, False])
@pytest.mark.parametrize("length", [0, 1, 2, 7, 64])
def test_windows(length, sym):
    parameters = {"gaussian": {"std": 2.5}, "kaiser": {"beta": 8}, "general_hamming": {"alpha": 0.6}}
    for name in set(torch.signal.windows.__all__) - {"general_cosine"}:
        given = parameters.get(name, {})
        ours = getattr(torch.signal.windows, name)(length, sym=sym, dtype=torch.float64, device="example", **given)
        expected = getattr(scipy.signal.windows, name)(length, sym=sym, **given)
        np.testing.assert_allclose(ours.cpu().numpy(), expected, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett", "kaiser"])
def test_the_window_functions_of_the_main_namespace(agrees, name):
    def program(torch):
        window = getattr(torch, f"{name}_window")
        return window(0), window(1), window(9), window(8, False, dtype=torch.float64, requires_grad=True)

    agrees(program)
    agrees(lambda torch: getattr(torch, f"{name}_window")(-1), raises=True)
    agrees(lambda torch: getattr(torch, f"{name}_window")(3, dtype=torch.int64), raises=True)


def test_the_namespaces_have_the_names_of_pytorch(oracle):
    assert set(torch.special.__all__) == set(oracle.special.__all__)
    assert set(torch.signal.windows.__all__) == set(oracle.signal.windows.__all__)


def test_float32_is_accurate_in_the_far_tails():
    p = torch.logspace(-44, -0.4, 999)
    np.testing.assert_allclose(torch.special.ndtri(p).numpy(), scipy.special.ndtri(p.double().numpy()), 2e-7)
    s, q = 1 + torch.logspace(-6, 1.3, 60)[:, None], torch.logspace(-1.5, 12, 70)
    np.testing.assert_allclose(
        torch.special.zeta(s, q).numpy(), scipy.special.zeta(s.double().numpy(), q.double().numpy()), 2e-7, 1e-44
    )
