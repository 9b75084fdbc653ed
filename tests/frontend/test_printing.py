import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight as torch

DTYPES = "bool uint8 int16 int64 float16 bfloat16 float32 float64 complex64 complex128".split()


@pytest.fixture(autouse=True)
def default_options():
    yield
    torch.set_printoptions(profile="default")


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (torch.tensor(1.5), "tensor(1.5000)"),
        (torch.tensor([1.0, 20.0]), "tensor([ 1., 20.])"),
        (torch.tensor([1e-5, 1.0]), "tensor([1.0000e-05, 1.0000e+00])"),
        (torch.tensor([[1], [-20]], dtype=torch.int8), "tensor([[  1],\n        [-20]], dtype=torch.int8)"),
        (torch.zeros(0, 2), "tensor([], size=(0, 2))"),
        (torch.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<MulBackward0>)"),
        (torch.ones(1, device="numpy"), "tensor([1.], device='numpy')"),
        (torch.arange(1001), "tensor([   0,    1,    2,  ...,  998,  999, 1000])"),
    ],
)
def test_known_texts(tensor, text):
    assert repr(tensor) == str(tensor) == text


def test_a_huge_tensor_is_read_only_where_it_is_shown():
    assert repr(torch.ones(1).expand(10**9, 10**9)).count("1.") == 36


def test_options_are_validated_and_kept_on_failure():
    with pytest.raises(ValueError, match="negative"):
        torch.set_printoptions(precision=2, edgeitems=-1)
    with pytest.raises(ValueError, match="profile"):
        torch.set_printoptions(profile="long")
    assert repr(torch.tensor(0.5)) == "tensor(0.5000)"


@st.composite
def arrays(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 1, 2, 3, 7, 12, 40]), max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    values = rng.standard_normal((2, *shape)) * 10.0 ** draw(st.integers(-6, 10))
    if draw(st.booleans()):
        values = np.sign(values) * (abs(values) + abs(values).mean() if values.size else 0)
    if draw(st.booleans()):
        values = values.round()
    for special in draw(st.lists(st.sampled_from([0.0, -0.0, np.nan, np.inf, -np.inf]), max_size=2)):
        values[rng.random(values.shape) < 0.2] = special
    return values


OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "precision": st.integers(0, 9),
        "threshold": st.integers(0, 50),
        "edgeitems": st.integers(1, 4),
        "linewidth": st.integers(10, 140),
        "sci_mode": st.booleans(),
    },
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(arrays(), st.sampled_from(DTYPES), OPTIONS, st.booleans())
def test_text_is_pytorchs(oracle, values, name, options, tracked):
    def text(library):
        dtype = getattr(library, name)
        parts = library.tensor(values)
        if dtype.is_complex:
            tensor = library.complex(parts[0], parts[1]).to(dtype)
        elif dtype.is_floating_point:
            tensor = parts[0].to(dtype).requires_grad_(tracked)
        else:
            tensor = parts[0].nan_to_num(0, 0, 0).long().to(dtype)
        library.set_printoptions(profile="default", **options)
        try:
            return repr(tensor)
        finally:
            library.set_printoptions(profile="default")

    assert text(torch) == text(oracle)


@pytest.mark.parametrize(
    "statement",
    """x+1 1-x x-x x*x x/2 x**2 2**x x**x -x x@x x.mm(x) x[0]@x[0] x@x[0] x[0] x[:1] x[[0]] x[x>0] x[None] x.T x.t()
    x.view(-1) x.reshape(4) x.T.reshape(4) x.flatten() x.sum() x.sum(0) x.mean() x.mean(0) x.max() x.max(0)[0] x.exp()
    x.log() x.sqrt() x.abs() x.sin() x.tanh() x.sigmoid() x.relu() x.softmax(0) x.log_softmax(0) x.clone() x.double()
    x.clamp(0,1) x.norm() x.std() x.var() x.permute(1,0) x.transpose(0,1) x.unsqueeze(0) x[None].squeeze(0)
    x.expand(2,2,2) x.repeat(1,2) x.split(1)[0] x.unbind()[0] torch.cat([x,x]) torch.stack([x,x]) torch.where(x>0,x,x)
    x.masked_fill(x>0,0) x.cumsum(0) x.prod() x.clone().add_(1) torch.addmm(x,x,x) x[None].bmm(x[None])
    x[None]@x x.gather(0,x.long()) x.topk(1)[0] x.sort()[0] x.tril()""".split(),
)
def test_node_names_are_pytorchs(agrees, statement):
    agrees(lambda torch: eval(statement, {"torch": torch, "x": torch.ones(2, 2, requires_grad=True)}).grad_fn.name())
