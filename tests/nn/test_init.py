import numpy as np
import pytest

import rushlight
from rushlight import nn


@pytest.mark.parametrize(
    ("name", "shape", "arguments"),
    [
        ("uniform_", (5,), (-1, 3)),
        ("normal_", (4, 5), (1, 2)),
        ("trunc_normal_", (4, 5), ()),
        ("trunc_normal_", (4, 5), (0, 0.02)),
        ("trunc_normal_", (40, 5), (0.5, 1, -0.5, 1)),
        ("trunc_normal_", (40, 5), (0, 1, 1.5, 1.9)),
        ("trunc_normal_", (40, 5), (0, 1, -0.38, 0.38)),
        ("trunc_normal_", (40, 5), (0, 1, -0.39, 0.39)),
        ("constant_", (2,), (3,)),
        ("eye_", (2, 3), ()),
        ("dirac_", (6, 2, 3, 2), (2,)),
        ("xavier_uniform_", (3, 4, 2), (2,)),
        ("xavier_normal_", (3, 4), ()),
        ("kaiming_uniform_", (3, 4, 2), (5**0.5,)),
        ("kaiming_normal_", (3, 4, 2), (0, "fan_out", "tanh")),
        ("orthogonal_", (3, 4, 2), (2,)),
        ("orthogonal_", (5, 3), ()),
        ("sparse_", (7, 3), (0.4,)),
    ],
)
def test_a_seed_gives_the_draws_of_the_oracle(oracle, name, shape, arguments):
    def draws(torch):
        torch.manual_seed(1)
        parameter = torch.nn.Parameter(torch.empty(shape))
        assert getattr(torch.nn.init, name)(parameter, *arguments) is parameter
        return np.append(parameter.detach().numpy(), torch.rand(1).item())

    np.testing.assert_allclose(draws(rushlight), draws(oracle), atol=1e-5)


def test_gains_and_bad_arguments():
    assert nn.init.calculate_gain("leaky_relu", 1) == nn.init.calculate_gain("conv2d") == 1
    with pytest.raises(ValueError, match="Unsupported nonlinearity"):
        nn.init.calculate_gain("gelu")
    with pytest.raises(ValueError, match="fewer than 2 dimensions"):
        nn.init.xavier_normal_(rushlight.ones(2))


def test_skip_init_draws_nothing():
    state = rushlight.default_generator.get_state()
    assert nn.utils.skip_init(nn.Linear, 3, 2).weight.shape == (2, 3)
    assert rushlight.equal(state, rushlight.default_generator.get_state())
    nn.Linear(3, 2)
    assert not rushlight.equal(state, rushlight.default_generator.get_state())
