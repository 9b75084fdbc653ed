"""Parameters and buffers without a shape, and the layers that give them one."""

import copy
import gc
import pickle
from pathlib import Path

import pytest

import rushlight as torch
from rushlight import nn
from rushlight._tensor.modes import audience

USES = [
    lambda torch, x: x * 2,
    lambda torch, x: torch.ones(1) + x,
    lambda torch, x: torch.zeros_like(x),
    lambda torch, x: torch.cat([torch.ones(1), x]),
    lambda torch, x: torch.nn.functional.linear(torch.ones(0), weight=x),
    lambda torch, x: torch.nn.init.normal_(x),
    lambda torch, x: x.sum(),
    lambda torch, x: x.tolist(),
    lambda torch, x: x.numel(),
    lambda torch, x: x.shape,
    lambda torch, x: x.share_memory_(),
    lambda torch, x: x[:],
    lambda torch, x: -x,
    lambda torch, x: len(x),
    lambda torch, x: list(x),
]


@pytest.mark.parametrize("name", ["weight", "running_mean"])
@pytest.mark.parametrize("use", USES)
def test_a_tensor_without_a_shape_cannot_be_used(agrees, name, use):
    agrees(lambda torch: use(torch, getattr(torch.nn.LazyBatchNorm1d().double(), name)), raises=True)


def model():
    return nn.Sequential(nn.LazyConv1d(2, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: copy.deepcopy(model()),
        lambda: pickle.loads(pickle.dumps(model())),
        lambda: pickle.loads((Path(__file__).parent / "lazy-0.1.pickle").read_bytes()),
    ],
)
def test_a_copy_is_as_lazy_and_becomes_the_same_layers(make):
    copied = make()
    for tensor in copied[0].weight, copied[1].running_var:
        with pytest.raises(ValueError, match="uninitialized"):
            tensor.sum()
    outcomes = []
    for each in copied, model():
        torch.manual_seed(0)
        result = each(torch.rand(2, 4, 5))
        outcomes.append((result.tolist(), repr(each), repr(each.state_dict()), [sorted(vars(layer)) for layer in each]))
    assert outcomes[0] == outcomes[1]


def test_a_layer_of_ones_own_is_initialised_once(agrees):
    def program(torch):
        class Shift(torch.nn.modules.lazy.LazyModuleMixin, torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.offset, self.calls = torch.nn.UninitializedBuffer(persistent=False), 0

            def initialize_parameters(self, input):
                self.calls += 1
                if self.calls > 1:
                    self.offset.materialize(input.shape)
                    self.offset.copy_(input)

            def forward(self, input):
                return input - self.offset

        layer = Shift()
        with pytest.raises(RuntimeError):
            layer(torch.ones(2))
        results = layer(input=torch.ones(2)), layer(torch.zeros(2))
        return results, layer.calls, type(layer.offset) is torch.Tensor, len(layer.state_dict())

    agrees(program)


def test_ops_pay_only_while_a_tensor_lacks_its_shape():
    gc.collect()
    before, used, unused = len(audience), model(), model()
    assert len(audience) > before
    used(torch.ones(2, 4, 5))
    del unused
    gc.collect()
    assert len(audience) == before
