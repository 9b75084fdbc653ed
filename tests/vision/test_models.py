"""The models and ops have torchvision's structure, first weights, outputs and gradients.

`python tests/vision/test_models.py`, with torchvision and its compiled ops installed, records its answers again.
"""

import copy
import hashlib
import json
import pickle
import re
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as torch
from rushlight import vision
from rushlight.vision import models, ops

RECORD = Path(__file__).with_name("torchvision-0.28-models.json")

MODULES = [
    "models.ResNet(models.resnet.BasicBlock, [2, 1, 1, 1], 5)",
    "models.ResNet(models.resnet.Bottleneck, [1, 1, 1, 2], 5, True, 4, 2, [False, False, True])",
    "models.mobilenet_v2(num_classes=5, width_mult=0.35, inverted_residual_setting=[[1, 32, 1, 1], [6, 24, 2, 2]])",
    "models.mobilenet_v3_small(num_classes=5, width_mult=0.5)",
    "models.mobilenet_v3_large(num_classes=5, width_mult=0.3, reduced_tail=True, dilated=True)",
    "models.EfficientNet([fused(1, 3, 1, 8, 8, 1), fused(4, 3, 2, 8, 16, 2), mb(6, 5, 2, 16, 24, 2, 1, 1.5)], .3, .9)",
    "models.vgg.make_layers([4, 'M', 8, 8, 'M'], True)",
    "models.squeezenet1_1(num_classes=5)",
    "models.DenseNet(4, (2, 2), 8, 2, 0.2, 5, memory_efficient=True)",
    "models.ConvNeXt([stage(8, 16, 1), stage(16, None, 2)], 0.5, 0.7, 5)",
    "models.VisionTransformer(48, 16, 2, 2, 16, 32, 0.1, 0, 5, 12)",
    "models.VisionTransformer(48, 8, 1, 2, 16, 32, conv_stem_configs=[stem(4, 3, 2), stem(8, 5, 4)])",
    "models._utils.IntermediateLayerGetter(models.vgg.make_layers([4, 'M', 8]), {'0': 'a', '2': 'b'})",
    "ops.Conv2dNormActivation(3, 4, (3, 5), dilation=2, norm_layer=None, activation_layer=nn.GELU, inplace=None)",
    "ops.MLP(48, [6, 4, 2], nn.LayerNorm, bias=False, dropout=0.2)",
    "ops.FrozenBatchNorm2d(3, 0.1)",
    "ops.StochasticDepth(0.2, 'batch')",
]
CALLS = """box_convert(a, "xyxy", "xywh"); box_convert(a, "xywh", "cxcywh"); box_convert(a.long(), "cxcywh", "xyxy")
box_area(a.half() * 40); box_area(a.short()); box_area(a, "cxcywh"); box_iou(a, b[:4])
box_iou(a.long(), b.long())
box_iou(a.view(3, 10, 4), b.view(3, 10, 4), "cxcywh"); box_iou(a[:0], b); generalized_box_iou(a, b[:4])
distance_box_iou(a, b[:4]); complete_box_iou(a, b[:4]); clip_boxes_to_image(a - 3, (6, 9)); remove_small_boxes(a, 4)
generalized_box_iou_loss(a, b); distance_box_iou_loss(a, b, "sum"); complete_box_iou_loss(a, b, "mean")
complete_box_iou_loss(a[:0], b[:0], "mean"); masks_to_boxes(x[0] > 0.97); masks_to_boxes(x[0] > 1)
sigmoid_focal_loss(a - 8, (b > 9).float()); sigmoid_focal_loss(a - 8, b / 20, -1, 0.5, "mean")
nms(a, b[:, 0], 0.2); nms(a.round(), b[:, 0].round(), 0.25); nms(a[:0], b[:0, 0], 0.2); nms(a * 0, b[:, 0], 0)
batched_nms(a, b[:, 0], b[:, 1].long() % 3, 0.1); roi_align(x, [a.detach() - 4, b[:2].detach()], (2, 3))
roi_align(x, [b.detach()], 2, 0.5, 2, True); roi_align(x, torch.tensor([[1.0, 2, 2, 2, 2]]), 2, aligned=True)
roi_align(x, torch.zeros(0, 5), 2)"""
CALLS = [call.strip() for call in CALLS.replace("\n", ";").split(";")]


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def mean(tensors):
    """A mean with uneven weights, over the root mean square."""
    values = np.concatenate([[], *(each.detach().double().numpy().ravel() for each in tensors)])
    return round(float(values @ np.cos(np.arange(len(values))) / (np.linalg.norm(values) or 1)), 6)


def structure(model):
    return digest([model, [(name, tuple(each.shape)) for name, each in model.state_dict().items()]])


def outline(library, package, name):
    with library.device("meta"):
        model = package.models.get_model(name)
    facts = [
        (key, each, each.url, each.transforms(), sorted(item for item in each.meta.items() if item[0] != "_docs"))
        for key, each in package.models.get_model_weights(name).__members__.items()
    ]
    return [structure(model), digest(facts)]


def behaviour(library, package, call):
    """A module's structure and first weights, and then, with other weights, a training step and an evaluation."""
    names = types.SimpleNamespace(models=package.models, ops=package.ops, nn=library.nn)
    names.fused, names.mb = names.models.efficientnet.FusedMBConvConfig, names.models.efficientnet.MBConvConfig
    names.stage, names.stem = names.models.convnext.CNBlockConfig, names.models.vision_transformer.ConvStemConfig
    library.manual_seed(0)
    model = eval(call, vars(names))
    results = [structure(model), mean(model.state_dict().values())]
    for each in model.double().state_dict().values():
        if each.is_floating_point():
            each += library.rand(each.shape) * (0.5 if each.ndim == 1 else 0.02 * (not each.any()))
    x = library.randn(3, 3, 48, 48, dtype=library.float64, requires_grad=True)
    for training in (True, False):
        output = model.train(training)(x)
        outputs = list(output.values()) if isinstance(output, dict) else [output]
        results += [mean(outputs), mean(library.autograd.grad(outputs[-1].sin().sum(), x))]
    return results


def result(library, package, call):
    library.manual_seed(0)
    a, b = ((library.rand(30, 2, 2) * 9 + 1).cumsum(1).flatten(1).requires_grad_() for _ in range(2))
    x = library.rand(2, 3, 9, 12, requires_grad=True)
    output = eval(call, {**vars(package.ops), "torch": library, "a": a, "b": b, "x": x})
    if output.requires_grad and output.numel():
        output.sum().backward()
    gradients = [each.grad for each in (a, b, x) if each.grad is not None]
    return [f"{output.dtype}{list(output.shape)}", float(output.detach().sum()), mean([output]), mean(gradients)]


@pytest.fixture(scope="module")
def recorded():
    return json.loads(RECORD.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", models.list_models())
def test_a_model_has_torchvisions_layers_and_weights(recorded, name):
    assert outline(torch, vision, name) == recorded[name]


@pytest.mark.parametrize("call", MODULES)
def test_a_module_starts_and_trains_as_in_torchvision(recorded, call):
    layers, *numbers = recorded[call]
    assert behaviour(torch, vision, call) == [layers, *(pytest.approx(each, abs=2e-4) for each in numbers)]


@pytest.mark.parametrize("call", CALLS)
def test_an_op_gives_torchvisions_result(recorded, call):
    kind, *numbers = recorded[call]
    assert result(torch, vision, call) == [kind, *(pytest.approx(each, rel=1e-5, abs=2e-5) for each in numbers)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "_hub_dir", str(tmp_path))
    return tmp_path / "checkpoints"


def test_weights_are_downloaded_checked_and_loaded(server, cache, tmp_path, monkeypatch):
    weights, trained = models.SqueezeNet1_1_Weights.DEFAULT, models.squeezenet1_1()
    torch.save(trained.state_dict(), tmp_path / "trained")
    content = (tmp_path / "trained").read_bytes()
    server.files = dict.fromkeys(["net-00.pth", f"net-{hashlib.sha256(content).hexdigest()[:8]}.pth"], content)
    wrong, right = (server.url + name for name in server.files)
    monkeypatch.setattr(weights.value, "url", wrong)
    with pytest.raises(RuntimeError, match="invalid hash value"):
        models.squeezenet1_1(weights=weights)
    monkeypatch.setattr(weights.value, "url", right)
    for options in ({"weights": weights}, {"weights": "DEFAULT"}, {"weights": str(weights)}, {"pretrained": True}):
        torch.testing.assert_close(models.get_model("SqueezeNet1_1", **options).state_dict(), trained.state_dict())
    assert server.asked == list(server.files)


def test_the_older_names_in_published_checkpoints():
    for make, new, old in [
        (lambda: models.DenseNet(2, (2,), 2), r"(layer\d\.\w+)(\d)\.", r"\1.\2."),
        (lambda: models.VisionTransformer(4, 2, 1, 1, 2, 4), r"mlp\.(\d)", lambda m: f"mlp.linear_{1 + (m[1] == '3')}"),
    ]:
        state, model = make().state_dict(), make()
        model.load_state_dict({re.sub(new, old, key): each for key, each in state.items() if "tracked" not in key})
        torch.testing.assert_close(model.state_dict(), state)


def test_finding_and_copying_weights():
    best = models.get_weight("ResNet50_Weights.DEFAULT")
    assert best is models.get_model_weights(models.resnet50).IMAGENET1K_V2
    assert models.ResNet50_Weights(models.Weights(best.url, dict, {})) is best  # as torchvision pickles it
    for each in (best, models.vgg16, models.ViT_B_16_Weights):
        assert each is pickle.loads(pickle.dumps(each)) is copy.deepcopy(each)
    assert models.list_models(models, "resnet1*", ["*2"]) == ["resnet101", "resnet18"]
    assert models.list_models(ops) == []
    prepared = best.transforms()(Image.new("RGB", (300, 250), (255, 0, 51)))
    expected = (torch.tensor([1, 0, 0.2]) - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(prepared, expected.view(3, 1, 1).expand(3, 224, 224))


def test_a_transformer_takes_its_weights_to_another_size():
    state = models.VisionTransformer(4, 2, 1, 1, 2, 4).state_dict()
    larger = models.VisionTransformer(6, 2, 1, 1, 2, 4)
    larger.load_state_dict(models.vision_transformer.interpolate_embeddings(6, 2, state))
    torch.testing.assert_close(larger.encoder.pos_embedding[:, [0, 1, 3, 7, 9]], state["encoder.pos_embedding"])


def test_a_frozen_norm_loads_a_trained_one():
    trained, frozen, x = torch.nn.BatchNorm2d(2), ops.FrozenBatchNorm2d(2), torch.rand(3, 2, 2, 2)
    trained(x)
    frozen.load_state_dict(trained.state_dict())
    torch.testing.assert_close(frozen(x), trained.eval()(x))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: models.resnet18(weights="DEFAULT", num_classes=3), ValueError, "expected value 1000 but got 3"),
        (lambda: models.vit_b_16(weights="IMAGENET1K_SWAG_E2E_V1", image_size=224), ValueError, "value 384"),
        (lambda: models.resnet18(weights=models.VGG11_Weights.DEFAULT), TypeError, "expected ResNet18_Weights"),
        (lambda: models.resnet18(weights="best"), KeyError, "best"),
        (lambda: models.get_model("resnet19"), ValueError, "Unknown model"),
        (lambda: models.VisionTransformer(4, 2, 0, 1, 2, 4)(torch.ones(1, 3, 4, 5)), AssertionError, "Wrong image"),
        (lambda: ops.box_iou(torch.ones(2, 5), torch.ones(2, 5)), ValueError, r"\(\.\.\., 4\)"),
        (lambda: ops.nms(torch.ones(2, 4), torch.ones(3), 0.5), RuntimeError, "N scores"),
        (lambda: ops.roi_align(torch.ones(1, 1, 2, 2), torch.ones(1, 5), 2), ValueError, "each box"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


if __name__ == "__main__":
    import torch as oracle
    import torchvision

    lines = [
        f"{json.dumps(case)}: {json.dumps(summary(oracle, torchvision, case))}"
        for summary, cases in {outline: models.list_models(), behaviour: MODULES, result: CALLS}.items()
        for case in cases
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
