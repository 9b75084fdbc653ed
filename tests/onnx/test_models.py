"""Whole models, run in ONNX Runtime at other sizes than they were exported at."""

import math

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim
from rushlight.nn import functional as F
from rushlight.vision import models

IMAGES = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 2: "height", 3: "width"}}}
SEQUENCES = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "length"}}}


def with_statistics(model):
    for each in model.modules():
        if isinstance(each, nn.BatchNorm2d):
            each.running_mean.normal_(0, 0.1)
            each.running_var.uniform_(0.5, 1.5)
    return model.eval()


def test_an_mlp_is_its_layers_and_nothing_else(exported):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3), nn.Softmax(1)).eval()
    graph = exported(model, (torch.randn(1, 4),), dynamic_shapes=({0: Dim("batch")},))
    assert graph.operators == ["Gemm", "Relu", "Gemm", "Softmax"]
    assert [each.name for each in graph.proto.graph.initializer] == list(model.state_dict())
    for batch in 1, 2, 300:
        graph.agrees(torch.randn(batch, 4))


def test_a_resnet_takes_any_image(exported):
    model = with_statistics(models.resnet.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=5))
    graph = exported(model, (torch.randn(1, 3, 32, 32),), **IMAGES)
    assert set(graph.operators) <= {
        "Conv",
        "BatchNormalization",
        "Relu",
        "MaxPool",
        "Add",
        "ReduceMean",
        "Squeeze",
        "Gemm",
    }
    graph.agrees(torch.randn(3, 3, 45, 97))
    graph.agrees(torch.randn(1, 3, 17, 17))


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.mobilenet_v3_small(num_classes=5),
        lambda: models.squeezenet1_1(num_classes=5),
        lambda: models.VisionTransformer(32, 8, 1, 2, 16, 32, num_classes=5, representation_size=5),
    ],
    ids=["mobilenet", "squeezenet", "vit"],
)
def test_vision_models(exported, build):
    model = build()
    for each in model.parameters():
        nn.init.normal_(each, 0, 0.1) if not each.any() else None
    graph = exported(with_statistics(model), (torch.randn(1, 3, 32, 32),), dynamic_shapes=({0: Dim("batch", max=9)},))
    graph.agrees(torch.randn(7, 3, 32, 32))


def test_it_does_not_matter_which_sizes_have_run_before(exported):
    model = nn.Conv2d(1, 2, 3, bias=False)
    for batch in range(0, 12, 2):
        model(torch.ones(batch, 1, 5, 5))
    exported(model, (torch.ones(1, 1, 5, 5),), dynamic_shapes=[{0: Dim("batch", max=6)}]).agrees(
        torch.randn(5, 1, 5, 5)
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"), nn.GroupNorm(2, 4), nn.SiLU())
        self.second, self.third = nn.Conv2d(4, 4, 3, 2, 1, groups=2), nn.Conv2d(4, 4, 4, padding="same")
        self.up, self.last = nn.ConvTranspose2d(8, 4, 3, 2, 1, 1), nn.Conv2d(8, 1, 1)

    def forward(self, x):
        top = self.first(x)
        middle = F.leaky_relu(self.second(top))
        bottom = F.interpolate(self.third(F.max_pool2d(middle, 2)), scale_factor=2)
        result = self.last(torch.cat([top, self.up(torch.cat([middle, bottom], 1))], 1))
        return F.interpolate(result, (x.shape[2] * 2, 9), mode="bilinear").sigmoid()


def test_a_unet_that_takes_only_multiples_of_four(exported):
    graph = exported(UNet(), (torch.randn(1, 2, 8, 8),), **IMAGES)
    assert {"ConvTranspose", "Resize", "Concat", "Pad"} <= set(graph.operators)
    graph.agrees(torch.randn(3, 2, 20, 44))
    graph.agrees(torch.randn(1, 2, 4, 12))


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.transformer = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)

    def forward(self, source, target, padding):
        mask = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        return self.transformer(source, target, None, mask, None, padding, None, padding)


def test_a_transformer_with_masks(exported):
    def inputs(batch, length, other):
        return torch.randn(batch, length, 8), torch.randn(batch, other, 8), torch.rand(batch, length) > 0.7

    graph = exported(Translator().eval(), inputs(2, 5, 5), dynamic_shapes=[[Dim.AUTO(max=40)] * 2] * 3)
    assert "LayerNormalization" in graph.operators
    for sizes in (3, 9, 4), (1, 1, 1), (1, 6, 31):
        graph.agrees(*inputs(*sizes))


class Gpt(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places, self.norm = nn.Embedding(20, 12), nn.Embedding(16, 12), nn.LayerNorm(12)
        self.qkv, self.head = nn.Linear(12, 36), nn.Linear(12, 20, bias=False)
        self.head.weight = self.tokens.weight
        self.register_buffer("mask", torch.ones(16, 16).tril().view(1, 1, 16, 16))

    def forward(self, ids):
        batch, length = ids.shape
        assert length <= 16
        x = self.tokens(ids) + self.places(torch.arange(length))
        q, k, v = (each.view(batch, length, 3, 4).transpose(1, 2) for each in self.qkv(self.norm(x)).split(12, 2))
        scores = (q @ k.mT / math.sqrt(4)).masked_fill(self.mask[:, :, :length, :length] == 0, -math.inf)
        x = x + F.gelu((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, 12), approximate="tanh")
        return self.head(x), self.head(x[:, [-1]]), x[torch.arange(batch), ids.argmax(-1)]


@pytest.mark.parametrize("opset", [11, 13, 17, 20, 22])
def test_a_gpt_that_is_exported_at_its_longest(exported, opset):
    graph = exported(Gpt(), (torch.randint(20, (1, 16)),), opset_version=opset, **SEQUENCES)
    assert [each.name for each in graph.proto.graph.initializer if each.dims == [20, 12]] == ["tokens.weight"]
    for shape in (3, 7), (1, 1), (5, 16):
        graph.agrees(torch.randint(20, shape))


class Llama(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.norm, self.qkv = nn.Embedding(20, 16), nn.RMSNorm(16), nn.Linear(16, 32, bias=False)
        angles = torch.outer(torch.arange(64.0), 100 ** -(torch.arange(2) / 2))
        self.turns = torch.polar(torch.ones_like(angles), angles)

    def forward(self, ids, mask, past):
        (batch, length), start = ids.shape, past[0].shape[2]
        q, k, v = self.qkv(self.norm(self.tokens(ids))).view(batch, length, 8, 4).transpose(1, 2).split([4, 2, 2], 1)
        turns = self.turns[start : start + length]
        q, k = (torch.view_as_real(torch.view_as_complex(x.unflatten(3, (2, 2))) * turns).flatten(3) for x in (q, k))
        k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        seen = torch.ones(length, start + length, dtype=torch.bool).tril(start) & mask[:, None, None].bool()
        return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True), (k, v)


def test_a_llama_with_a_cache(exported):
    def inputs(batch, length, past):
        cache = torch.randn(batch, 2, past, 4), torch.randn(batch, 2, past, 4)
        return torch.randint(20, (batch, length)), (torch.rand(batch, past + length) > 0.2).long(), cache

    cache = {0: "batch", 2: "past"}
    axes = {"ids": {0: "batch", 1: "length"}, "mask": {0: "batch", 1: "total"}, "past_0": cache, "past_1": cache}
    graph = exported(Llama(), inputs(2, 3, 4), dynamic_axes=axes)
    for sizes in (3, 5, 11), (1, 1, 9), (2, 7, 0):
        graph.agrees(*inputs(*sizes))


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True}),
        (nn.LSTM, {"bias": False, "batch_first": True}),
        (nn.LSTM, {"proj_size": 2, "bidirectional": True}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.RNN, {"num_layers": 2}),
        (nn.RNN, {"nonlinearity": "relu", "bidirectional": True}),
    ],
)
def test_recurrent_layers_take_any_length(exported, layer, options):
    graph = exported(layer(3, 4, **options), (torch.randn(2, 2, 3),), **SEQUENCES)
    for shape in (7, 3), (1, 1), (1, 30), (30, 1):
        graph.agrees(torch.randn(*shape, 3))


def test_a_recurrent_state_is_an_input(exported):
    def inputs(length, batch):
        return torch.randn(length, batch, 3), (torch.randn(2, batch, 4), torch.randn(2, batch, 4))

    batch = {1: Dim("batch")}
    graph = exported(nn.LSTM(3, 4, 2), inputs(5, 1), dynamic_shapes=({0: Dim("length"), **batch}, (batch, batch)))
    assert graph.operators.count("LSTM") == 2
    graph.agrees(*inputs(11, 6))
