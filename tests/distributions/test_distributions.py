"""Distributions give PyTorch's samples, statistics, gradients and refusals."""

import math

import pytest

import rushlight as torch
from rushlight import distributions
from rushlight.distributions import Categorical, Normal, kl_divergence, register_kl


def covariance(a):
    return a.unsqueeze(-1) * a.unsqueeze(-2) + a.diag_embed()


# `a` is positive, of shape (2, 3), and `b` is positive, of shape (3,).
FAMILIES = {
    "normal": lambda d, a, b: d.Normal(a - 1, b),
    "uniform": lambda d, a, b: d.Uniform(-a, b),
    "bernoulli": lambda d, a, b: d.Bernoulli(a / (a + b)),
    "bernoulli logits": lambda d, a, b: d.Bernoulli(logits=a - b),
    "categorical": lambda d, a, b: d.Categorical(a * b),
    "categorical logits": lambda d, a, b: d.Categorical(logits=a - b),
    "one hot": lambda d, a, b: d.OneHotCategorical(logits=a - b),
    "straight through": lambda d, a, b: d.OneHotCategoricalStraightThrough(a * b),
    "independent": lambda d, a, b: d.Independent(d.Normal(a, b), 1),
    "covariance": lambda d, a, b: d.MultivariateNormal(a, covariance(b)),
    "precision": lambda d, a, b: d.MultivariateNormal(b, precision_matrix=covariance(a)),
    "factor": lambda d, a, b: d.MultivariateNormal(a * b, scale_tril=covariance(a).tril()),
    "log normal": lambda d, a, b: d.LogNormal(-a, b / 2),
    "exponential": lambda d, a, b: d.Exponential(a * b),
    "laplace": lambda d, a, b: d.Laplace(a, b),
    "gamma": lambda d, a, b: d.Gamma(a, b),
    "beta": lambda d, a, b: d.Beta(a, b),
    "dirichlet": lambda d, a, b: d.Dirichlet(a * b),
    "poisson": lambda d, a, b: d.Poisson(5 * a * b),
    "gumbel": lambda d, a, b: d.Gumbel(a, b),
    "cauchy": lambda d, a, b: d.Cauchy(a, b),
    "half normal": lambda d, a, b: d.HalfNormal(a * b),
    "half cauchy": lambda d, a, b: d.HalfCauchy(a * b),
    "chi2": lambda d, a, b: d.Chi2(a + b),
    "student": lambda d, a, b: d.StudentT(1.5 * a, -b, b),
    "geometric": lambda d, a, b: d.Geometric(a / (a + b)),
    "binomial": lambda d, a, b: d.Binomial(7, logits=a - b),
    "multinomial": lambda d, a, b: d.Multinomial(5, a * b),
    "relaxed bernoulli": lambda d, a, b: d.RelaxedBernoulli(b[0] + 1, logits=a - b),
    "relaxed categorical": lambda d, a, b: d.RelaxedOneHotCategorical(b[0] + 1, a * b),
    "mixture": lambda d, a, b: d.MixtureSameFamily(d.Categorical(a), d.Normal(a, b)),
    "vector mixture": lambda d, a, b: d.MixtureSameFamily(d.Categorical(b[:2]), d.Independent(d.Laplace(a, b), 1)),
    "squashed": lambda d, a, b: d.TransformedDistribution(
        d.Normal(a, b), [d.TanhTransform(1), d.AffineTransform(1, -2, cache_size=1)]
    ),
    "widened": lambda d, a, b: d.TransformedDistribution(
        d.Normal(b, 1), [d.AffineTransform(a, b, 1), d.SigmoidTransform()]
    ),
    "powered": lambda d, a, b: d.TransformedDistribution(
        d.Laplace(a, 1), d.ComposeTransform([d.SoftplusTransform(), d.PowerTransform(b), d.ExpTransform().inv])
    ),
}
every = pytest.mark.parametrize("name", FAMILIES)


def made(torch, name, **options):
    a, b = ((torch.rand(shape, **options) * 2 + 0.2).requires_grad_() for shape in [(2, 3), (3,)])
    return FAMILIES[name](torch.distributions, a, b), (a, b)


def with_gradients(torch, value, leaves):
    if not value.requires_grad:
        return value
    return value, torch.autograd.grad(value.sin().sum(), leaves, retain_graph=True, materialize_grads=True)


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except NotImplementedError:
        return None


@every
def test_samples_follow_the_stream(agrees, name):
    def program(torch):
        p, _ = made(torch, name)
        wide = p.expand((4, *p.batch_shape))
        samples = [p.sample(), p.sample((7, 2)), attempt(p.rsample, (3,)), wide.sample(), torch.randn(3)]
        shapes = [tuple(each) for each in (p.batch_shape, p.event_shape, wide.batch_shape)]
        return samples, shapes, repr(p), p.has_rsample, p.support.event_dim, attempt(p.enumerate_support)

    agrees(program, rtol=1e-4, atol=1e-5)


@every
def test_statistics_and_their_gradients(agrees, name):
    def program(torch):
        (p, leaves), (q, _) = (made(torch, name, dtype=torch.float64) for _ in range(2))
        x = p.sample((4,))
        values = [p.log_prob(x), p.expand((4, *p.batch_shape)).log_prob(x), attempt(p.entropy)]
        values.append(attempt(torch.distributions.kl_divergence, p, q))
        plain = [attempt(getattr, p, each) for each in ("mean", "mode", "variance", "stddev")]
        plain += [attempt(p.cdf, x), attempt(p.icdf, x * 0 + 0.3)]
        if name not in ("gamma", "beta", "dirichlet", "chi2", "student"):
            values.append(attempt(p.rsample))
        return [each if each is None else with_gradients(torch, each, leaves) for each in values], plain

    agrees(program, rtol=1e-7, atol=1e-7)  # PyTorch's trigamma is good to about 1e-8


@pytest.mark.parametrize(
    "pair",
    [(name, "normal") for name in ("uniform", "laplace", "gamma", "beta", "exponential")] + [("normal", "laplace")],
)
def test_divergences_between_families(agrees, pair):
    agrees(lambda torch: torch.distributions.kl_divergence(*[made(torch, name)[0] for name in pair]), rtol=1e-4)


def test_gamma_gradients(agrees):
    def program(torch):
        shape = torch.tensor([0.05, 0.7, 3, 40, 5000], requires_grad=True)
        return torch.autograd.grad(torch.distributions.Gamma(shape, 2).rsample((9,)).sum(), shape)

    agrees(program, rtol=2e-3)  # PyTorch's are a rational approximation


def test_beta_gradients_are_unbiased():
    torch.manual_seed(0)
    weights = torch.tensor([2.0, 0.5], requires_grad=True)
    beta = distributions.Beta(*weights)
    (estimate,) = torch.autograd.grad(beta.rsample((5000,)).mean(), weights)
    assert estimate.tolist() == pytest.approx([0.5 / 2.5**2, -2 / 2.5**2], rel=0.05)


def test_impossible_outcomes(agrees):
    def program(torch):
        d = torch.distributions
        masked, even = d.Categorical(logits=torch.tensor([0.0, -math.inf, 1.0])), d.Categorical(torch.ones(3))
        sure, fair = d.Bernoulli(torch.tensor([0.0, 1.0])), d.Bernoulli(0.5)
        pairs = [(masked, even), (even, masked), (masked, masked), (sure, fair), (fair, sure)]
        return masked.entropy(), sure.log_prob(torch.ones(2)), [d.kl_divergence(*pair) for pair in pairs]

    agrees(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda d, t: d.Normal(0, -1),
        lambda d, t: d.Normal([0], 1),
        lambda d, t: d.Normal(t([0.0, 1.0]), 1).log_prob(t([0.0] * 3)),
        lambda d, t: d.Uniform(1, 0),
        lambda d, t: d.Bernoulli(0.5, 0.5),
        lambda d, t: d.Bernoulli(0.5).log_prob(t(0.5)),
        lambda d, t: d.Categorical(logits=t([math.nan, 0])),
        lambda d, t: d.Categorical(t([1.0, 1.0])).log_prob(t(2)),
        lambda d, t: d.MultivariateNormal(t([0.0, 0.0]), t([[1.0, 2.0], [2.0, 1.0]])),
        lambda d, t: d.kl_divergence(d.Normal(0, 1), d.Poisson(1)),
    ],
)
def test_refusals(agrees, program):
    agrees(lambda torch: program(torch.distributions, torch.tensor), raises=True)


@pytest.mark.parametrize("name", ["normal", "bernoulli", "categorical logits", "one hot", "beta", "squashed"])
@pytest.mark.filterwarnings("ignore:.*reference backend")
def test_a_minimal_device_agrees(name):
    results = []
    for device in "cpu", "example":
        torch.manual_seed(0)
        p, _ = made(torch, name, device=device)
        results.append(p.log_prob(p.sample((2,))).cpu())
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_known_values():
    assert Normal(0, 2).log_prob(torch.tensor(2.0)).item() == pytest.approx(-0.5 - math.log(2 * math.sqrt(math.tau)))
    assert Categorical(torch.ones(4)).entropy().item() == pytest.approx(math.log(4))
    assert Normal(torch.tensor([1]), 0.5).scale.item() == 0.5


def test_the_nearest_registered_formula_is_used():
    class Prior(Normal):
        pass

    assert kl_divergence(Normal(1, 1), Prior(0, 1)).item() == 0.5
    register_kl(Normal, Prior)(lambda p, q: p.loc)
    assert kl_divergence(Normal(1, 1), Prior(0, 1)).item() == 1


@pytest.mark.parametrize("base", [distributions.Transform, distributions.Distribution])
def test_a_module_can_be_mixed_in(base):
    class Learned(base, torch.nn.Module):
        arg_constraints = {}  # noqa: RUF012

    learned = Learned()
    learned.scale = torch.nn.Parameter(torch.ones(1))
    assert list(learned.state_dict()) == ["scale"]
