"""Sobol' points are PyTorch's."""

import pytest

from rushlight.quasirandom import SobolEngine


@pytest.mark.parametrize("options", [{}, {"scramble": True}, {"scramble": True, "seed": 7}])
@pytest.mark.parametrize("dimension", [1, 40])
def test_points(agrees, dimension, options):
    def program(torch):
        engine = torch.quasirandom.SobolEngine(dimension, **options)
        points = [engine.draw(), engine.draw(6), engine.fast_forward(5000).draw(9, dtype=torch.float64)]
        points += [engine.reset().draw_base2(3), engine.draw(2, out=torch.empty(0))]
        return points, engine.num_generated, repr(engine), torch.rand(2)

    agrees(program, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    "program",
    [lambda sobol: sobol(0), lambda sobol: sobol(21202), lambda sobol: sobol(2).fast_forward(3).draw_base2(1)],
)
def test_refusals(agrees, program):
    agrees(lambda torch: program(torch.quasirandom.SobolEngine), raises=True)


def test_the_sequence_ends():
    engine = SobolEngine(50, scramble=True, seed=0).fast_forward(2**30 - 2)
    assert engine.draw(2).max() < 1
    with pytest.raises(ValueError, match="points"):
        engine.draw()
