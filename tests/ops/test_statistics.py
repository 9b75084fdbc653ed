"""Histograms, covariance, distances and sampled calculus, where PyTorch's samples do not reach."""

import math
import tracemalloc

import numpy as np
import pytest

import rushlight as torch
from rushlight._ops.reductions import distances

NAN, INF = math.nan, math.inf

on_each_device = pytest.mark.parametrize("device", ["cpu", "numpy", "example"])


@pytest.mark.parametrize(("low", "high", "bins"), [(0, 1, 10), (-1, 1, 20), (0.1, 0.7, 6), (-0.3, 0.9, 12)])
def test_values_on_an_edge_fall_in_the_bin_that_pytorch_picks(agrees, low, high, bins):
    def program(torch):
        x = torch.tensor([*np.arange(-120, 121) / 100, NAN, INF, -INF], dtype=torch.float32)
        return x.histc(bins, low, high), x.histogram(bins, range=(low, high))

    agrees(program, rtol=0, atol=0)


@on_each_device
def test_histc_of_a_range_whose_width_overflows_or_vanishes(device):
    assert torch.tensor([-3e38, -1e38, 1e38, 3e38, 3e38], device=device).histc(4).tolist() == [1, 1, 1, 2]
    assert torch.full((3,), 1e30, device=device).histc(2).sum().item() == 3


def test_counts_and_weights_do_not_stall():
    assert torch.zeros(5000, dtype=torch.bfloat16).histc(1).item() == torch.tensor(5000).bfloat16().item()
    weights = torch.ones(1001)
    weights[0] = 2**24
    assert torch.zeros(1001, dtype=torch.int64).bincount(weights).item() == 2**24 + 1000


def test_bincount_has_a_gradient_by_the_weights():
    weights = torch.ones(3, requires_grad=True)
    (torch.tensor([2, 0, 2]).bincount(weights) * torch.tensor([1, 10, 100])).sum().backward()
    assert weights.grad.tolist() == [100, 1, 100]


def test_weighted_complex_covariance_and_its_gradient(agrees):
    def program(torch):
        x = torch.tensor([[1 + 2j, 3, -1j], [2, 1 - 1j, 5j]], dtype=torch.complex128, requires_grad=True)
        weights = torch.tensor([0.3, 1, 2], dtype=torch.float64, requires_grad=True)
        matrix = x.cov(fweights=torch.tensor([1, 3, 2]), aweights=weights)
        return matrix, x.corrcoef(), torch.autograd.grad(matrix[0, 1].abs(), (x, weights))

    agrees(program, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, INF])
def test_distances_in_several_blocks_and_between_equal_points(agrees, monkeypatch, p):
    monkeypatch.setattr(distances, "_BLOCK", 50)

    def program(torch):
        points = (torch.arange(42.0).sin() * 2).round().view(2, 7, 3).requires_grad_()
        others = points.detach()[0, :4].clone().requires_grad_()
        between, within = torch.cdist(points, others, p), torch.pdist(points[0], p)
        return between, within, torch.autograd.grad(between.cos().sum() + within.sum(), (points, others))

    agrees(program, atol=1e-5)


def test_cdist_never_holds_all_the_differences():
    x = torch.arange(200 * 1000.0, device="numpy").sin().view(200, 1000)
    tracemalloc.start()
    try:
        torch.cdist(x, x, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * 200 * 1000 * 4 / 4


@on_each_device
def test_second_order_differences_are_exact_for_a_parabola(device):
    x = torch.tensor([0, 1, 3, 3.5, 6], device=device)
    assert torch.gradient(x * x, spacing=[x], edge_order=2)[0].tolist() == pytest.approx((2 * x).tolist(), abs=1e-5)
    x = torch.arange(3, device=device) * 2
    assert torch.gradient(x * x, spacing=2, edge_order=2)[0].tolist() == [0, 4, 8]


def test_integrals_of_small_integers_do_not_wrap():
    y = torch.tensor([200, 200, 100], dtype=torch.uint8)
    assert torch.trapezoid(y).item() == 350
    assert torch.cumulative_trapezoid(y, dx=2).tolist() == [400, 700]


def test_a_huge_order_of_differences_ends_at_once():
    assert torch.ones(3).diff(10**15).shape == (0,)


@pytest.mark.parametrize(
    "program",
    [
        lambda torch: torch.tensor([1, -1]).bincount(),
        lambda torch: torch.tensor([2**63 - 1]).bincount(),
        lambda torch: torch.tensor([2**62]).bincount(),
        lambda torch: torch.tensor([1]).bincount(torch.ones(2)),
        lambda torch: torch.tensor([1, NAN]).histc(),
        lambda torch: torch.ones(2).histc(0),
        lambda torch: torch.ones(2).histc(2, 3, 1),
        lambda torch: torch.ones(2).histogram(torch.ones(1)),
        lambda torch: torch.ones(2).histogram(2, weight=torch.ones(3)),
        lambda torch: torch.histogramdd(torch.ones(2, 2), [1, 2, 3]),
        lambda torch: torch.cdist(torch.ones(2, 2), torch.ones(2, 3)),
        lambda torch: torch.cdist(torch.ones(2, 2), torch.ones(2, 2), -1),
        lambda torch: torch.cdist(torch.ones(2, 2), torch.ones(2, 2), compute_mode="fast"),
        lambda torch: torch.trapezoid(torch.ones(3), torch.ones(2)),
        lambda torch: torch.trapezoid(torch.ones(2), torch.ones(2), dx=1),
    ],
)
def test_bad_input(agrees, program):
    agrees(program, raises=True)


@pytest.mark.parametrize("count", [129, 300])
def test_pdist_of_many_points_is_the_upper_triangle(count):
    points = torch.randn(count, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    rows, columns = torch.triu_indices(count, count, 1)
    got, expected = torch.pdist(points), (points[rows] - points[columns]).norm(dim=1)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, points, rows.double()) for each in (got, expected)))


@pytest.mark.parametrize("values", [[-1], [-3, -2], [2, -1], [1] * 5000 + [-1]])
@pytest.mark.parametrize("weighted", [False, True])
def test_bincount_refuses_a_negative_element(values, weighted):
    x = torch.tensor(values)
    with pytest.raises(RuntimeError, match="non-negative"):
        x.bincount(x.float() if weighted else None)
