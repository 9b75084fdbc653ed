"""Probability distributions: samples, log-probabilities and divergences, all of which gradients can pass through."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from rushlight._base import exports
from rushlight.distributions import _kl_across, _kl_within  # noqa: F401 (they register their formulas)
from rushlight.distributions.bernoulli import *
from rushlight.distributions.beta import *
from rushlight.distributions.binomial import *
from rushlight.distributions.categorical import *
from rushlight.distributions.cauchy import *
from rushlight.distributions.chi2 import *
from rushlight.distributions.constraint_registry import biject_to as biject_to
from rushlight.distributions.constraint_registry import transform_to as transform_to
from rushlight.distributions.continuous_bernoulli import *
from rushlight.distributions.dirichlet import *
from rushlight.distributions.distribution import *
from rushlight.distributions.exp_family import *
from rushlight.distributions.exponential import *
from rushlight.distributions.fishersnedecor import *
from rushlight.distributions.gamma import *
from rushlight.distributions.generalized_pareto import *
from rushlight.distributions.geometric import *
from rushlight.distributions.gumbel import *
from rushlight.distributions.half_cauchy import *
from rushlight.distributions.half_normal import *
from rushlight.distributions.independent import *
from rushlight.distributions.inverse_gamma import *
from rushlight.distributions.kl import *
from rushlight.distributions.kumaraswamy import *
from rushlight.distributions.laplace import *
from rushlight.distributions.lkj_cholesky import *
from rushlight.distributions.log_normal import *
from rushlight.distributions.logistic_normal import *
from rushlight.distributions.lowrank_multivariate_normal import *
from rushlight.distributions.mixture_same_family import *
from rushlight.distributions.multinomial import *
from rushlight.distributions.multivariate_normal import *
from rushlight.distributions.negative_binomial import *
from rushlight.distributions.normal import *
from rushlight.distributions.one_hot_categorical import *
from rushlight.distributions.pareto import *
from rushlight.distributions.poisson import *
from rushlight.distributions.relaxed_bernoulli import RelaxedBernoulli as RelaxedBernoulli
from rushlight.distributions.relaxed_categorical import RelaxedOneHotCategorical as RelaxedOneHotCategorical
from rushlight.distributions.studentT import *
from rushlight.distributions.transformed_distribution import *
from rushlight.distributions.transforms import *
from rushlight.distributions.uniform import *
from rushlight.distributions.von_mises import *
from rushlight.distributions.weibull import *
from rushlight.distributions.wishart import *

if not TYPE_CHECKING:
    __all__ = exports.gathered_names(globals())
