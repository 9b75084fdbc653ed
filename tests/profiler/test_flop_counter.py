import importlib
import threading

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.utils.checkpoint import checkpoint
from rushlight.utils.flop_counter import FlopCounterMode


def encoder(nn):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2, enable_nested_tensor=False)


def convnet(nn):
    stem = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 4, 3, groups=4))
    return nn.Sequential(stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 5))


MODELS = {
    "linear": (lambda nn: nn.Linear(8, 4), (3, 5, 8)),
    "linear of a vector": (lambda nn: nn.Linear(8, 4), (8,)),
    "conv1d": (lambda nn: nn.Conv1d(4, 6, 3, 2, 2, 2), (2, 4, 9)),
    "grouped": (lambda nn: nn.Conv2d(4, 6, (3, 2), groups=2), (2, 4, 7, 6)),
    "conv3d": (lambda nn: nn.Conv3d(2, 3, 2, bias=False), (2, 3, 4, 5)),
    "transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), (2, 4, 5, 4)),
    "grouped and transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), (2, 4, 5, 4)),
    "convnet": (convnet, (2, 3, 12, 12)),
    "encoder": (encoder, (2, 5, 8)),
}


def counted(library, program):
    with importlib.import_module(f"{library.__name__}.utils.flop_counter").FlopCounterMode(display=False) as counter:
        program()
    return {module: sum(counts.values()) for module, counts in counter.get_flop_counts().items()}


@pytest.mark.parametrize("device", ["cpu", "numpy", "meta"])
@pytest.mark.parametrize("name", MODELS)
def test_each_module_has_pytorchs_count(oracle, name, device):
    def counts(library, device):
        make, shape = MODELS[name]
        model, x = make(library.nn).to(device), library.ones(shape, device=device, requires_grad=True)
        return counted(library, lambda: model(x)), counted(library, lambda: model(x * 1).sum().backward())

    assert counts(torch, device) == counts(oracle, "meta")  # on the CPU, PyTorch overlooks fused attention


@pytest.mark.parametrize("device", ["cpu", "numpy", "meta"])
@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"enable_gqa": True}])
def test_attention(oracle, options, device):
    def counts(library, device):
        heads = 2 if "enable_gqa" in options else 4
        shapes = (2, 4, 5, 8), (2, heads, 7, 8), (2, heads, 7, 3)
        inputs = [library.ones(each, device=device, requires_grad=True) for each in shapes]
        attend = library.nn.functional.scaled_dot_product_attention
        return counted(library, lambda: attend(*inputs, **options).sum().backward())

    assert counts(torch, device) == counts(oracle, "meta")


def test_vmap_counts_every_sample():
    weight = torch.ones(4, 3)
    assert counted(torch, lambda: torch.vmap(lambda x: x @ weight)(torch.ones(5, 2, 4))) == {
        "Global": 2 * 5 * 2 * 4 * 3
    }


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recomputation_is_charged_to_its_own_layer(reentrant):
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 5), nn.Tanh())
    x = torch.ones(1, 2, requires_grad=True)
    counts = counted(torch, lambda: checkpoint(model, x, use_reentrant=reentrant).sum().backward())
    assert counts == {"Global": 4 * 42, "Sequential": 4 * 42, "Sequential.0": 4 * 12, "Sequential.1": 4 * 30}


def test_work_outside_a_module_is_not_charged_to_it():
    layer, x = nn.Linear(2, 2), torch.ones(1, 2)

    def program():
        with pytest.raises(RuntimeError):
            layer(torch.ones(3))
        y = layer(x)
        x @ x.T
        other = threading.Thread(target=layer, args=(x,))
        other.start()
        other.join()
        y.backward(x)
        x @ x.T

    assert counted(torch, program) == {"Global": 24, "Linear": 16}


def test_the_table_follows_depth(capsys):
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 3)))
    with FlopCounterMode(depth=1) as counter:
        model(torch.ones(1, 2))
    assert capsys.readouterr().out.split()[-7:] == ["Sequential", "12", "100.00%", "-", "addmm", "12", "100.00%"]
    assert "Sequential.0.0" in counter.get_table(3)
    assert "Sequential.0.0" not in counter.get_table(2)
    model(torch.ones(1, 2))
    assert counter.get_total_flops() == 12
    with pytest.raises(NotImplementedError, match="custom_mapping"):
        FlopCounterMode(custom_mapping={"mm": print})
