"""Sorting, selection, distinct values and searches, where PyTorch's samples do not reach."""

import math

import numpy as np
import pytest

import rushlight as torch

NAN, INF = math.nan, math.inf

on_each_device = pytest.mark.parametrize("device", ["cpu", "numpy", "example"])


@on_each_device
def test_sorting_is_stable_and_puts_nan_on_top(device):
    x = torch.tensor([1, NAN, 0.0, 1, -0.0, INF, NAN], device=device)
    assert x.argsort().tolist() == [2, 4, 0, 3, 5, 1, 6]
    assert x.sort(descending=True).indices.tolist() == [1, 6, 5, 0, 3, 2, 4]
    assert x.topk(4).indices.tolist() == [1, 6, 5, 0]
    assert [x.kthvalue(k).indices.item() for k in range(1, 8)] == x.argsort().tolist()


def test_medians_with_nan_and_ties(agrees):
    def program(torch):
        x = torch.tensor([[1, NAN, 2, NAN], [NAN] * 4, [2, 2, 2, 1], [INF, -INF, INF, NAN]])
        along = x.median(1), x.nanmedian(1).values, x[[0, 2, 3]].T.nanmedian(0, True)
        return along, x.median(), x.nanmedian(), x[:0].median()

    agrees(program)


@on_each_device
def test_mode_is_the_smallest_of_the_most_frequent_at_its_last_index(device):
    x = torch.tensor([[3, 1, 3, 1, 2, 1, 3], [5, 4, 4, 5, 5, 0, 9]], device=device)
    assert [each.tolist() for each in x.mode()] == [[1, 5], [5, 4]]
    assert [each.tolist() for each in x.T.mode(0, True)] == [[[1, 5]], [[5, 4]]]


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_at_whole_ranks_and_with_nan(agrees, interpolation):
    def program(torch):
        x = torch.arange(33.0).view(3, 11)
        x[1, 3] = x[2] = NAN
        fractions = torch.arange(21) / 20
        return [
            function(x, q, 1, interpolation=interpolation)
            for function in (torch.quantile, torch.nanquantile)
            for q in (fractions, 0.3, 0.6, 1)
        ]

    agrees(program)


def test_quantile_has_a_gradient_by_the_fraction():
    x, q = torch.tensor([4.0, 0, 1], requires_grad=True), torch.tensor(0.75, requires_grad=True)
    x.quantile(q).backward()
    assert x.grad.tolist() == [0.5, 0, 0.5]
    assert q.grad.item() == 6


@on_each_device
@pytest.mark.parametrize("width", [1, 2, 3, 7, 12])
def test_unique_rows_are_in_lexical_order(device, width):
    rows = np.random.default_rng(width).integers(-1, 1, (60, width))
    rows = np.concatenate([rows, rows[::3]])
    expected = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    found = torch.tensor(rows, device=device).unique(return_inverse=True, return_counts=True, dim=0)
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


@pytest.mark.parametrize("name", ["unique", "unique_consecutive"])
def test_unique_of_nan_scalars_and_nothing(agrees, name):
    def program(torch):
        cases = (torch.tensor([1, NAN, NAN, 1, 0.0, -0.0]), None), (torch.tensor(3), None), (torch.ones(0, 3), None)
        more = (torch.ones(0, 3), 0), (torch.tensor([[True, True, False], [False, False, True]]), -1)
        return [getattr(x, name)(return_inverse=True, return_counts=True, dim=dim) for x, dim in cases + more]

    agrees(program)


def test_unique_refuses_to_make_up_a_gradient():
    values = torch.ones(2, requires_grad=True).unique()
    with pytest.raises(NotImplementedError, match="derivative"):
        values.sum().backward()


@on_each_device
def test_searches_compare_exactly(device):
    def tensor(*values, dtype=None):
        return torch.tensor(values, dtype=dtype, device=device)

    small = tensor(1, 200, dtype=torch.uint8)
    assert [torch.searchsorted(small, each).item() for each in (257, -1, 1.5)] == [2, 0, 1]
    assert torch.searchsorted(tensor(2**60, 2**60 + 1), 2**60 + 1).item() == 1
    assert torch.searchsorted(tensor(1, 2, NAN), tensor(INF, NAN)).tolist() == [2, 2]
    assert torch.isin(tensor(NAN, 1, -0.0, 7), tensor(0, NAN, 1)).tolist() == [False, True, True, False]
    assert torch.isin(tensor(2**60, 2**60 + 1), tensor(2**60), invert=True).tolist() == [False, True]


def test_isin_of_many_among_many():
    n = 200_000
    assert torch.isin(torch.arange(n), torch.arange(n) * 4).sum().item() == n // 4


@pytest.mark.parametrize(
    "program",
    [
        lambda torch: torch.ones(2).topk(3),
        lambda torch: torch.ones(2).kthvalue(0),
        lambda torch: torch.ones(0, 3).median(0),
        lambda torch: torch.ones(0, 3).mode(0),
        lambda torch: torch.ones(2).quantile(NAN),
        lambda torch: torch.ones(2).quantile(torch.tensor([0.5, 2])),
        lambda torch: torch.ones(2).quantile(0.5, interpolation="cubic"),
        lambda torch: torch.ones(2).long().quantile(0.5),
        lambda torch: torch.ones(0, 3).unique(dim=1),
        lambda torch: torch.ones(()).unique(dim=0),
        lambda torch: torch.searchsorted(torch.ones(2), torch.ones(1), sorter=torch.tensor([0, 2])),
        lambda torch: torch.searchsorted(torch.ones(2, 2), torch.ones(3, 2)),
        lambda torch: torch.isin(1, 1),
    ],
)
def test_bad_input(agrees, program):
    agrees(program, raises=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("end", ["min", "max"])
def test_unique_of_many_integers_at_either_end_of_their_range(agrees, dtype, end):
    steps = (np.random.default_rng(0).integers(40, size=(70, 60)) * 3).astype(dtype)
    values = np.iinfo(dtype).min + steps if end == "min" else np.iinfo(dtype).max - steps
    agrees(lambda torch: torch.tensor(values).T.unique(return_inverse=True, return_counts=True))
    values[0, 0] = ~values[0, 0]
    agrees(lambda torch: torch.tensor(values).unique(return_counts=True))
