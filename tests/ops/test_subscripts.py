"""Subscripts of every kind, on tensors of every layout, read and written as PyTorch does, with gradients."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLES = settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
DEVICES = st.sampled_from(["cpu", "cpu", "numpy", "example"])


class Data(NamedTuple):
    """An index that each library makes for itself."""

    values: np.ndarray
    form: str

    def made(self, torch, device):
        if self.form == "tensor":
            return torch.tensor(self.values).to(device)
        if self.form == "host tensor":
            return torch.tensor(self.values)
        if self.form == "transposed":
            return torch.tensor(self.values.T.copy()).to(device).permute(tuple(reversed(range(self.values.ndim))))
        return self.values.tolist() if self.form == "list" else self.values


class Layout(NamedTuple):
    shape: tuple
    order: list
    step: int

    def made(self, torch, device):
        """A leaf, and a tensor of this layout with distinct elements that is computed from it."""
        stored = [self.shape[dim] * self.step for dim in self.order]
        leaf = torch.arange(1.0, math.prod(stored) + 1).reshape(stored).to(device).requires_grad_()
        return leaf, lambda base: base[(slice(None, None, self.step),) * len(stored)].permute(self.inverse)

    @property
    def inverse(self):
        return np.argsort(self.order).tolist()


@st.composite
def layouts(draw):
    shape = tuple(draw(st.lists(st.sampled_from([1, 2, 2, 3, 3, 4, 4, 0]), max_size=4)))
    return Layout(shape, draw(st.permutations(range(len(shape)))), draw(st.sampled_from([1, 1, 2])))


def arrays(draw, elements, shape, dtype):
    values = draw(st.lists(elements, min_size=math.prod(shape), max_size=math.prod(shape)))
    form = draw(st.sampled_from(["tensor", "tensor", "host tensor", "transposed", "list", "numpy"]))
    # PyTorch miscounts the dimensions of an empty mask that is not a tensor.
    return Data(np.array(values, dtype).reshape(shape), "tensor" if dtype is bool and not values else form)


@st.composite
def subscripts(draw, shape):
    """Mostly valid ones. Index arrays broadcast to one shape, and now and then a position is out of bounds."""
    common = draw(st.lists(st.sampled_from([1, 2, 2, 3, 0]), min_size=1, max_size=2))
    items, sizes = [], list(shape)
    kinds = ["int", "slice", "whole", "array", "array", "array", "mask", "0-dim", "range", "none", "ellipsis", "bool"]
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5)):
        if kind == "none":
            items.append(None)
        elif kind == "bool":
            items.append(draw(st.booleans()))
        elif kind == "ellipsis" and not any(item is Ellipsis for item in items):
            items.append(...)
            del sizes[: draw(st.integers(0, len(sizes)))]
        elif kind == "mask" and sizes:
            count = draw(st.integers(1, len(sizes)))
            items.append(arrays(draw, st.booleans(), sizes[:count], bool))
            del sizes[:count]
        elif sizes:
            size = sizes.pop(0)
            reach = size + (not size or draw(st.integers(0, 19)) == 19)
            positions, bounds = st.integers(-reach, reach - 1), st.none() | st.integers(-6, 6)
            if kind == "int":
                items.append(draw(positions))
            elif kind == "slice":
                items.append(slice(draw(bounds), draw(bounds), draw(st.none() | st.integers(1, 3))))
            elif kind == "range":
                items.append(range(min(size, common[-1]))[:: draw(st.sampled_from([1, -1]))])
            elif kind in ("array", "0-dim"):
                own = [draw(st.sampled_from([each, each, 1])) for each in common[draw(st.integers(0, 1)) :] or common]
                dtype = draw(st.sampled_from([np.int64, np.int64, np.int32]))
                items.append(arrays(draw, positions, own if kind == "array" else [], dtype))
            else:
                items.append(slice(None))
    return items[0] if len(items) == 1 and draw(st.booleans()) else tuple(items)


def made(subscript, torch, device):
    if isinstance(subscript, Data):
        return subscript.made(torch, device)
    return tuple(made(item, torch, device) for item in subscript) if isinstance(subscript, tuple) else subscript


def weights(torch, like):
    return (torch.arange(like.numel()) % 7 + 1.0).reshape(like.shape).to(like.device)


def described(tensor):
    return None if tensor is None else (tuple(tensor.shape), tensor.tolist())


def outcome(program, torch, device="cpu"):
    try:
        return program(torch, device)
    except (IndexError, RuntimeError, ValueError) as error:
        return type(error)


@EXAMPLES
@given(layout=layouts(), device=DEVICES, tracked=st.booleans(), data=st.data())
def test_reading_and_its_gradients_match_pytorch(oracle, layout, device, tracked, data):
    subscript = data.draw(subscripts(layout.shape))
    # Where there are several indices, the result follows only the order in memory of the tensor, not theirs.
    same_layout = type(subscript) is not tuple or all(getattr(item, "form", "") != "transposed" for item in subscript)

    def program(torch, device):
        leaf, laid_out = layout.made(torch, device)
        result = laid_out(leaf if tracked else leaf.detach())[made(subscript, torch, device)]
        strides = [stride for size, stride in zip(result.shape, result.stride(), strict=True) if size > 1]
        facts = [described(result), same_layout and result.numel() and strides, result._base is not None]
        if not tracked:
            return facts
        (first,) = torch.autograd.grad((result * result * weights(torch, result)).sum(), leaf, create_graph=True)
        (second,) = torch.autograd.grad((first * weights(torch, first)).sum(), leaf)
        return facts, described(first), described(second)

    assert outcome(program, rushlight, device) == outcome(program, oracle)


@EXAMPLES
@given(layout=layouts(), device=DEVICES, tracked=st.booleans(), data=st.data())
def test_writing_and_its_gradients_match_pytorch(oracle, layout, device, tracked, data):
    subscript = data.draw(subscripts(layout.shape))
    try:
        picked = oracle.arange(math.prod(layout.shape)).reshape(layout.shape)[made(subscript, oracle, "cpu")]
    except (IndexError, RuntimeError):
        picked = oracle.zeros(())
    shape = [data.draw(st.sampled_from([size, size, size, 1])) for size in picked.shape]
    shape = data.draw(st.sampled_from([None, [], shape, shape, shape, shape[1:], [1, *shape], [*shape, 2]]))
    # Which of several values for one element wins is not specified, so then they are all alike.
    spread = float(len(set(picked.flatten().tolist())) == picked.numel())

    def program(torch, device):
        leaf, laid_out = layout.made(torch, device)
        base, value = (leaf if tracked else leaf.detach()).clone(), -5
        if shape is not None:
            value = (-1 - spread * torch.arange(math.prod(shape))).reshape(shape).to(device).requires_grad_(tracked)
        try:
            laid_out(base)[made(subscript, torch, device)] = value
        except (IndexError, RuntimeError):
            assert torch is oracle or base.tolist() == leaf.tolist()
            raise
        if tracked:
            (base * weights(torch, base)).sum().backward()
        return described(base), described(leaf.grad), described(getattr(value, "grad", None))

    assert outcome(program, rushlight, device) == outcome(program, oracle)
