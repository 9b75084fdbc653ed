import pytest

import rushlight as torch

FILLING_THREE = [
    lambda out: torch.arange(3.0, out=out),
    lambda out: torch.linspace(0, 2, 3, out=out),
    lambda out: torch.add(torch.arange(3.0), 0, out=out),
    lambda out: torch.sum(torch.arange(3.0)[None], 0, out=out),
    lambda out: torch.sort(torch.arange(3.0), out=(out, torch.empty(0, dtype=torch.long))),
]


@pytest.mark.parametrize("fill", FILLING_THREE)
@pytest.mark.parametrize("columns", [1, slice(1, 2)])
def test_a_view_is_filled_and_its_neighbours_are_not(fill, columns):
    table = torch.full((3, 3), 9.0)
    fill(table[:, columns])
    assert table.tolist() == [[9, 0, 9], [9, 1, 9], [9, 2, 9]]


@pytest.mark.parametrize("fill", FILLING_THREE)
@pytest.mark.parametrize("view", [lambda x: x[:2], lambda x: x[:0], lambda x: x[::2], lambda x: x[0].expand(3)])
def test_a_view_that_cannot_take_the_result_is_refused(fill, view):
    row = torch.full((9,), 9.0)
    with pytest.raises(RuntimeError, match=r"neighbours|single memory location"):
        fill(view(row))
    assert row.tolist() == [9] * 9


@pytest.mark.filterwarnings("ignore:.*resized")
@pytest.mark.parametrize("fill", FILLING_THREE)
@pytest.mark.parametrize("make", [lambda t: t.empty(1), lambda t: t.empty(9).resize_(0), lambda t: t.empty(9)[1:]])
def test_other_tensors_are_resized(fill, make):
    fill(out := make(torch))
    assert out.tolist() == [0, 1, 2]


def test_trials_fill_a_mask(agrees):
    agrees(lambda torch: torch.bernoulli(torch.full((9,), 0.5), out=torch.empty(9, dtype=torch.bool)))


@pytest.mark.parametrize(
    "source",
    """max(x,0,out=(f,b)) min(x,0,out=(f,b)) cummax(x,0,out=(f,b)) frexp(x,out=(f,b)) neg(x.long(),out=b)
    bucketize(x,x,out=b) where(x>0,x.long(),x.long(),out=b) arange(400,dtype=torch.long,out=b)
    dot(x.double(),x.double(),out=f) sum(x,0,dtype=torch.double,out=f)
    linalg.lu_factor(x.diag()[1:,1:],out=(f,b))""".split(),
)
def test_values_are_not_wrapped_or_rounded_to_fit(agrees, source):
    def program(torch, f, b):
        return eval(f"torch.{source}", {"torch": torch, "x": torch.arange(400.0), "f": f, "b": b})

    agrees(lambda torch: program(torch, torch.empty(0), torch.empty(0, dtype=torch.uint8)), raises=True)
    outs = torch.ones(1), torch.ones(1, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="dtype"):
        program(torch, *outs)
    assert [out.tolist() for out in outs] == [[1], [1]]
