"""Special functions. The rare ones need SciPy, which is imported when one is first called."""

from rushlight import _ops
from rushlight._define import public as _public
from rushlight.special._bessel import (
    airy_ai,
    bessel_j0,
    bessel_j1,
    bessel_y0,
    bessel_y1,
    modified_bessel_i0,
    modified_bessel_i1,
    modified_bessel_k0,
    modified_bessel_k1,
    scaled_modified_bessel_k0,
    scaled_modified_bessel_k1,
    spherical_bessel_j0,
)
from rushlight.special._polynomials import (
    chebyshev_polynomial_t,
    chebyshev_polynomial_u,
    chebyshev_polynomial_v,
    chebyshev_polynomial_w,
    hermite_polynomial_h,
    hermite_polynomial_he,
    laguerre_polynomial_l,
    legendre_polynomial_p,
    shifted_chebyshev_polynomial_t,
    shifted_chebyshev_polynomial_u,
    shifted_chebyshev_polynomial_v,
    shifted_chebyshev_polynomial_w,
)
from rushlight.special._statistical import entr, erfcx, log_ndtr, ndtr, ndtri, xlog1py

__all__ = [
    "airy_ai",
    "bessel_j0",
    "bessel_j1",
    "bessel_y0",
    "bessel_y1",
    "chebyshev_polynomial_t",
    "chebyshev_polynomial_u",
    "chebyshev_polynomial_v",
    "chebyshev_polynomial_w",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "exp2",
    "expit",
    "expm1",
    "gammainc",
    "gammaincc",
    "gammaln",
    "hermite_polynomial_h",
    "hermite_polynomial_he",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "laguerre_polynomial_l",
    "legendre_polynomial_p",
    "log1p",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "modified_bessel_i0",
    "modified_bessel_i1",
    "modified_bessel_k0",
    "modified_bessel_k1",
    "multigammaln",
    "ndtr",
    "ndtri",
    "polygamma",
    "psi",
    "round",
    "scaled_modified_bessel_k0",
    "scaled_modified_bessel_k1",
    "shifted_chebyshev_polynomial_t",
    "shifted_chebyshev_polynomial_u",
    "shifted_chebyshev_polynomial_v",
    "shifted_chebyshev_polynomial_w",
    "sinc",
    "softmax",
    "spherical_bessel_j0",
    "xlog1py",
    "xlogy",
    "zeta",
]

digamma = _public("digamma", out=True)(_ops.gamma.digamma)
psi = _public("psi", out=True)(_ops.gamma.digamma)
gammaln = _public("gammaln", out=True)(_ops.gamma.lgamma)
gammainc = _public("gammainc", out=True)(_ops.gamma.igamma)
gammaincc = _public("gammaincc", out=True)(_ops.gamma.igammac)
multigammaln = _public("multigammaln", out=True)(_ops.gamma.mvlgamma)
polygamma = _public("polygamma", out=True)(_ops.gamma.polygamma)
zeta = _public("zeta", out=True)(_ops.gamma.zeta)
erf = _public("erf", out=True)(_ops.error_function.erf)
erfc = _public("erfc", out=True)(_ops.error_function.erfc)
erfinv = _public("erfinv", out=True)(_ops.error_function.erfinv)
exp2 = _public("exp2", out=True)(_ops.powers.exp2)
expit = _public("expit", out=True)(_ops.powers.sigmoid)
expm1 = _public("expm1", out=True)(_ops.powers.expm1)
log1p = _public("log1p", out=True)(_ops.powers.log1p)
logit = _public("logit", out=True)(_ops.logarithmic.logit)
xlogy = _public("xlogy", out=True)(_ops.logarithmic.xlogy)
i0 = _public("i0", out=True)(_ops.bessel.i0)
i0e = _public("i0e", out=True)(_ops.bessel.i0e)
i1 = _public("i1", out=True)(_ops.bessel.i1)
i1e = _public("i1e", out=True)(_ops.bessel.i1e)
round = _public("round", out=True)(_ops.rounding.nearest)
sinc = _public("sinc", out=True)(_ops.trigonometry.sinc)
logsumexp = _public("logsumexp", out=True)(_ops.softmax.logsumexp)
log_softmax = _public("log_softmax")(_ops.softmax.log_softmax)
softmax = _public("softmax")(_ops.softmax.softmax)
