"""Extreme parameters, and what PyTorch gets wrong, against SciPy and known moments."""

import math

import numpy as np
import pytest
from scipy import special, stats

import rushlight as torch
from rushlight import distributions as d
from rushlight.distributions._dirichlet_draws import relative_slope

QUANTILES = np.array([1e-9, 1e-3, 0.3, 0.8, 1 - 1e-6])


def double(*values):
    return [torch.tensor(each, dtype=torch.float64) for each in values]


def continuous_bernoulli(logits):
    return d.ContinuousBernoulli(logits=logits)


@pytest.mark.parametrize(
    ("ours", "arguments", "theirs"),
    [
        *[(d.GeneralizedPareto, (0, 2, c), stats.genpareto(c, 0, 2)) for c in (-1, -0.3, -1e-9, 0, 1e-5, 0.3)],
        *[(d.Weibull, (2, c), stats.weibull_min(c, 0, 2)) for c in (0.1, 1, 300)],
        *[(continuous_bernoulli, (-x,), stats.truncexpon(x, 0, 1 / x)) for x in (0.01, 0.39, 0.41, 30, 500)],
        (d.Kumaraswamy, (0.2, 1), stats.beta(0.2, 1)),
        (d.Kumaraswamy, (1, 500), stats.beta(1, 500)),
        (d.Pareto, (3, 2.5), stats.pareto(2.5, 0, 3)),
        (d.Gumbel, (1, 2), stats.gumbel_r(1, 2)),
        (d.InverseGamma, (3, 2), stats.invgamma(3, 0, 2)),
        (d.FisherSnedecor, (0.5, 900), stats.f(0.5, 900)),
    ],
)
def test_tails_and_moments(ours, arguments, theirs):
    p, x = ours(*double(*arguments)), theirs.ppf(QUANTILES)
    np.testing.assert_allclose(p.log_prob(*double(x)), theirs.logpdf(x), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose([p.mean, p.variance], theirs.stats(), rtol=1e-7)
    if ours is not d.FisherSnedecor:
        np.testing.assert_allclose(p.cdf(*double(x)), theirs.cdf(x), rtol=1e-6)
        np.testing.assert_allclose(p.entropy(), theirs.entropy(), rtol=1e-7, atol=1e-10)
    if ours not in (d.FisherSnedecor, d.InverseGamma):
        np.testing.assert_allclose(p.icdf(*double(QUANTILES)), x, rtol=1e-6)


def test_the_flat_continuous_bernoulli_has_gradients():
    logits = torch.tensor([-1e-5, 0, 1e-5], requires_grad=True)
    p, x = continuous_bernoulli(logits), torch.tensor(0.25)
    for value, slope in (p.mean, 1 / 12), (p.log_prob(x), -1 / 4), (p.cdf(x), -3 / 32), (p.icdf(x), 3 / 32):
        assert torch.autograd.grad(value.sum(), logits)[0].tolist() == pytest.approx([slope] * 3, rel=1e-4)


def test_a_steep_continuous_bernoulli_mirrors():
    rising, falling = map(continuous_bernoulli, double(900, -900))
    (x,) = double([0.0, 1e-3, 0.5])
    torch.testing.assert_close([rising.log_prob(1 - x), rising.cdf(1 - x)], [falling.log_prob(x), 1 - falling.cdf(x)])


@pytest.mark.parametrize(
    ("p", "low", "high"),
    [(d.Kumaraswamy(1.5, 3), 0, 1), (d.Weibull(1, 0.5), 1e-6, 2), (d.GeneralizedPareto(0, 1, -2), 0, 0.5)],
)
def test_modes(p, low, high):
    x = torch.linspace(low, high, 1001)
    assert p.mode.item() == pytest.approx(x[p.log_prob(x).argmax()].item(), abs=1e-3)


@pytest.mark.parametrize("concentration", [1e-30, 1e-3, 5, 1e4, 1e12])
def test_von_mises(concentration):
    torch.manual_seed(0)
    p, theirs = d.VonMises(*double(0, concentration)), stats.vonmises(concentration)
    x = p.sample((2000,))
    np.testing.assert_allclose(p.log_prob(x), theirs.logpdf(x.numpy()), rtol=1e-6, atol=1e-6)
    assert stats.kstest(x.numpy(), theirs.cdf).pvalue > 1e-3


def test_every_correlation_has_the_same_marginal():
    torch.manual_seed(0)
    p = d.LKJCholesky(4, 1.5)
    factors = p.sample((3000,))
    assert p.support.check(factors).all()
    for correlations in d.utils.tril_matrix_to_vec(factors @ factors.mT, -1).T:
        assert stats.kstest(correlations.numpy(), stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


def test_wishart_samples_have_its_moments():
    torch.manual_seed(0)
    df, covariance = torch.tensor(3.5, requires_grad=True), torch.tensor([[2.0, -1.0], [-1.0, 1.5]])
    p = d.Wishart(df, covariance)
    x = p.rsample((5000,))
    torch.testing.assert_close([x.mean(0), x.var(0)], [p.mean, p.variance], rtol=0.15, atol=0)
    assert torch.autograd.grad(x[:, 1, 1].mean(), df)[0].item() == pytest.approx(1.5, rel=0.05)


@pytest.mark.parametrize("a", [0.05, 1, 30, 1e5])
@pytest.mark.parametrize("b", [0.5, 7, 1e3, 1e6])
def test_beta_quantiles_move_with_their_parameter(a, b):
    levels, step = np.array([1e-3, 0.3, 0.5, 0.6, 0.9]), 1e-4 * min(a, math.sqrt(a))
    x = special.betaincinv(a, b, levels)
    shift = (special.betainc(a - step, b, x) - special.betainc(a + step, b, x)) / (2 * step)
    slope = relative_slope(*torch.broadcast_tensors(*double(x, 1 - x, a, b))).numpy() * (1 - x)
    np.testing.assert_allclose(slope, shift / stats.beta(a, b).pdf(x), rtol=1e-4)


@pytest.mark.parametrize("family", [d.Beta, d.Gamma, d.Kumaraswamy, d.FisherSnedecor])
def test_extreme_samples_have_finite_densities_and_gradients(family):
    torch.manual_seed(0)
    a = torch.tensor([0.02, 1, 1e4], requires_grad=True)
    p = family(a, a[:, None])
    x = p.rsample((30,))
    assert p.log_prob(x).isfinite().all()
    assert torch.autograd.grad(x.clamp(max=1).sum(), a)[0].isfinite().all()
