"""Every pair of families whose divergence PyTorch knows."""

import itertools

import pytest

import rushlight as torch
from rushlight import distributions

# `a` and `b` lie between 0 and 1. The ranges put some supports inside others, and some not.
SCALARS = {
    "Beta": lambda a, b: (3 * a + 1, 3 * b + 1),
    "ContinuousBernoulli": lambda a, b: (a * b,),
    "Exponential": lambda a, b: (a + b,),
    "Gamma": lambda a, b: (3 * a + 1, b + 0.5),
    "Gumbel": lambda a, b: (a, b + 0.5),
    "Laplace": lambda a, b: (a, b + 0.5),
    "Normal": lambda a, b: (a, b + 0.5),
    "Pareto": lambda a, b: (a / 2, 6 * b + 0.5),
    "Uniform": lambda a, b: (a - 0.5, 0.6 + b),
    "Bernoulli": lambda a, b: (a * b,),
    "Poisson": lambda a, b: (a + b,),
    "Binomial": lambda a, b: (3, a * b),
    "Weibull": lambda a, b: (a, b),
}


def divergence(torch, first, second, shapes=((4, 1), (5,))):
    leaves = [torch.rand(2, *shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    d = torch.distributions
    p, q = (getattr(d, name)(*SCALARS[name](*leaf)) for name, leaf in zip((first, second), leaves, strict=True))
    try:
        return d.kl_divergence(p, q), leaves
    except NotImplementedError:
        return None, leaves


@pytest.mark.parametrize("first", SCALARS)
def test_scalar_pairs(agrees, first):
    def program(torch):
        results = {}
        for second in SCALARS:
            value, leaves = divergence(torch, first, second, ((9,), (9,)))
            results[second] = value if value is None else value.detach()
            if value is not None and value.isfinite().all():
                results[second] = value, torch.autograd.grad(value.sum(), leaves)
        return results

    agrees(program, rtol=1e-6, atol=1e-7)


def test_batches_broadcast():
    for pair in itertools.product(SCALARS, repeat=2):
        value, _ = divergence(torch, *pair)
        assert value is None or (value.shape == (4, 5) and (value >= 0).all()), pair


@pytest.mark.parametrize("ranks", [(None, None), (None, 2), (2, None), (2, 2)])
@pytest.mark.parametrize("batches", [((), ()), ((2, 1), (3,)), ((), (4,)), ((4,), ())])
def test_normal_vectors(agrees, ranks, batches):
    def program(torch):
        d, pair = torch.distributions, []
        for rank, batch in zip(ranks, batches, strict=True):
            loc, diagonal = torch.rand(2, *batch, 4, dtype=torch.float64) + 0.1
            p = d.LowRankMultivariateNormal(loc, torch.randn(*batch, 4, 2, dtype=torch.float64), diagonal)
            pair.append(p if rank else d.MultivariateNormal(loc, p.covariance_matrix))
        return d.kl_divergence(*pair), [(p.scale_tril, p.precision_matrix) for p in pair]

    agrees(program, rtol=1e-9, atol=1e-9)


def test_one_dimensional_wisharts_are_gammas():
    df, scale = torch.tensor([[3.0, 5.0], [4.0, 1.5]]), torch.tensor([[2.0, 0.5], [1.0, 3.0]])
    wisharts = map(distributions.Wishart, df, scale[..., None, None])
    gammas = map(distributions.Gamma, df / 2, 0.5 / scale)
    torch.testing.assert_close(distributions.kl_divergence(*wisharts), distributions.kl_divergence(*gammas))
