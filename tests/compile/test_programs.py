"""Random programs, with views, writes, host reads and backward passes, give eager's bits under both policies."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rushlight as torch

F = torch.nn.functional
CALLS = 5

# Each takes two matrices of one shape, and a number, and gives a third.
PURE = {
    "add": lambda a, b, c: a + b,
    "scaled": lambda a, b, c: a.sub(b, alpha=c),
    "mul": lambda a, b, c: a * b,
    "number": lambda a, b, c: c - a * c,
    "tanh": lambda a, b, c: a.tanh(),
    "formula": lambda a, b, c: F.softplus(a) + F.hardswish(b),
    "where": lambda a, b, c: torch.where(a > b, a, c),
    "half": lambda a, b, c: (a.bfloat16() * c + b.half().bfloat16()).float(),
    "integers": lambda a, b, c: (a.clamp(-9, 9).int() // 2).float(),
    "row": lambda a, b, c: a + b[1],
    "column": lambda a, b, c: a * b[:, :1],
    "reduction": lambda a, b, c: a - b.mean(1, keepdim=True),
    "softmax": lambda a, b, c: a.softmax(0),
    "cat": lambda a, b, c: torch.cat([a[:1], b[1:]]),
    "lookup": lambda a, b, c: a[b[0].argsort()],
    "clone": lambda a, b, c: a.clone(),
    "constant": lambda a, b, c: a + torch.tensor([c]),
    "zeros": lambda a, b, c: torch.zeros_like(a),
    "random": lambda a, b, c: F.dropout(a) + torch.randn(3, device=a.device).sum(),
    "bits": lambda a, b, c: (a.detach().contiguous().view(torch.int32) & 0x7FFF0000).view(torch.float32),
    "recast": lambda a, b, c: a.detach().contiguous().view(torch.int32).view(torch.float32),
    "transposed": lambda a, b, c: a.T,
    "flat": lambda a, b, c: a.reshape(-1).view(a.shape),
    "expanded": lambda a, b, c: a[2].expand(a.shape),
    "detached": lambda a, b, c: a.detach(),
    "data": lambda a, b, c: a.data,
}
WRITES = {
    "add_": lambda a, b, c: a.add_(b),
    "mul_": lambda a, b, c: a.mul_(c),
    "row_": lambda a, b, c: a[0].copy_(b[2]),
    "columns_": lambda a, b, c: a[:, ::2].sigmoid_(),
    "fill_": lambda a, b, c: a[1:, 1].fill_(c),
    "bits_": lambda a, b, c: a.detach().view(torch.int32).bitwise_and_(-256).bitwise_xor_(256),
    "out": lambda a, b, c: torch.maximum(a.detach(), b.detach(), out=a.data),
    "scatter_": lambda a, b, c: a.index_add_(0, b[0].argsort(), b.clone()),
}
READS = {
    "item": lambda a, b, c: a * b[0, 0].item(),
    "branch": lambda a, b, c: a if b.sum() > 0 else -a,
    "numpy": lambda a, b, c: torch.from_numpy(b.detach().cpu().numpy()).to(a.device),
    "numpy_": lambda a, b, c: np.negative(view := a.detach().cpu().numpy()[0], out=view),
}
NEED_MORE = {"half", "bits", "bits_", "recast"}  # than the example plugin has


def programs(*tables):
    names = st.sampled_from([name for table in tables for name in table])
    places = st.integers(0, 7)
    return st.lists(st.tuples(names, places, places, st.sampled_from([0.5, 1, -2.0])), min_size=1, max_size=14)


def outcomes(program, wrap, device, size, trains):
    torch.manual_seed(0)
    weight, state = torch.randn(size, size).to(device).requires_grad_(trains), torch.ones(size, size, device=device)

    def function(x, y):
        weight.grad, values = None, [weight * 1, state, x, y]
        for name, first, second, number in program:
            result = (PURE | WRITES | READS)[name](
                values[-1 - first % len(values)], values[second % len(values)], number
            )
            values += [result] * (name[-1] != "_" and name != "out")
        if values[-1].requires_grad:
            (values[-1] * values[-2]).sum().backward()
        return values[-1].detach(), values[len(values) // 2].detach()

    run, seen = wrap(function), []
    for call in range(CALLS):
        x, y = torch.randn(2, size, size).to(device)
        try:
            results = run(x, x if call == CALLS - 1 else y)
        except RuntimeError as error:  # such as a write to what a node has saved
            return [*seen, str(error)[:30]]
        tensors = [each for each in (*results, x, y, state, weight.grad) if each is not None]
        seen += [(each.stride(), each.detach().nan_to_num(7).cpu().numpy().tobytes()) for each in tensors]
    return seen


@pytest.mark.parametrize("device", ["cpu", "numpy", "example"])
@pytest.mark.parametrize(
    ("wrap", "tables"),
    [(torch.compile, [PURE, WRITES, READS]), (torch.capture, [PURE, WRITES])],
    ids=["compile", "capture"],
)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data(), size=st.sampled_from([3, 40]), trains=st.booleans())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_random_program(wrap, tables, device, data, size, trains):
    program = data.draw(programs(*tables))
    assume(device != "example" or not NEED_MORE.intersection(name for name, *_ in program))
    torch.compiler.reset()
    assert outcomes(program, wrap, device, size, trains) == outcomes(program, lambda f: f, device, size, trains)
