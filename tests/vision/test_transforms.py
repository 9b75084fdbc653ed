"""The transforms give torchvision's pixels and use its random numbers.

`python tests/vision/test_transforms.py`, with torchvision installed, records its answers again.
"""

import json
import pickle
import random
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as torch
from rushlight.vision import transforms, tv_tensors, utils
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms import v2

RECORD = Path(__file__).with_name("torchvision-0.28.json")
PIXELS = (np.arange(23 * 30 * 3) ** 2 % 251).astype(np.uint8).reshape(23, 30, 3)

ON_BOTH = """Resize(10); Resize((7, 41)); Resize(10, max_size=12); Resize(11, InterpolationMode.BICUBIC); Resize(11, 0)
CenterCrop(10); CenterCrop((26, 33)); Pad((1, 2), fill=1); Pad((-1, 2, 3, -4)); Pad(3, padding_mode="edge")
Pad((3, 1), padding_mode="reflect"); Pad((3, -1, 2, 4), padding_mode="symmetric"); FiveCrop(5); TenCrop((4, 5))
RandomCrop(20, 4); RandomCrop((23, 9)); RandomCrop((23, 30)); RandomCrop(32, pad_if_needed=True)
RandomHorizontalFlip(); RandomVerticalFlip(); RandomResizedCrop(12); RandomResizedCrop(12, (2, 3), (2, 3))
RandomRotation(40); RandomRotation(40, InterpolationMode.BILINEAR, True, fill=1); RandomRotation(40, center=(3, 5))
RandomAffine(30, (0.1, 0.2), (0.9, 1.1), (1, 20, 3, 14), InterpolationMode.BILINEAR); RandomAffine(0, shear=15)
ColorJitter(0.4, 0.4, 1.4, 0.3); Grayscale(); Grayscale(3); RandomGrayscale(0.5); RandomInvert(); GaussianBlur((5, 9))
RandomApply([Pad(1), RandomCrop(9)]); RandomChoice([Pad(1), Pad(2), Pad(3)], [1, 2, 3])
RandomOrder([CenterCrop(3), Pad(1), Resize(5)]); Compose([Pad(1), Lambda(lambda image: image), RandomCrop(9)])"""
ON_TENSORS = """Normalize([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]); ConvertImageDtype(torch.uint8); ToPILImage()
RandomErasing(); RandomErasing(1, value="random"); RandomErasing(1, value=(1, 0, 1))"""
CASES = [
    (kind, call.strip())
    for kind, calls in {"PIL": f"{ON_BOTH}; ToTensor(); PILToTensor()", "tensor": f"{ON_BOTH}; {ON_TENSORS}"}.items()
    for call in calls.replace("\n", ";").split(";")
]


def summary(library, namespace, kind, call):
    """The shapes of four results, a mean of their values with uneven weights, and the next random number."""
    image = Image.fromarray(PIXELS) if kind == "PIL" else library.tensor(PIXELS).permute(2, 0, 1) / 255
    transform = eval(call, {**vars(namespace), "torch": library})
    library.manual_seed(0)
    random.seed(0)
    results = [transform(image) for _ in range(4)]
    parts = [np.asarray(part) for each in results for part in (each if isinstance(each, tuple) else [each])]
    values = np.concatenate([part.ravel() / (255 if part.dtype == np.uint8 else 1) for part in parts])
    mean = float(values @ np.cos(np.arange(len(values))) / len(values) ** 0.5)
    return sorted({f"{part.dtype}{list(part.shape)}" for part in parts}), round(mean, 5), float(library.rand(1))


@pytest.fixture(scope="module")
def recorded():
    return json.loads(RECORD.read_text(encoding="utf-8"))


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("kind", "call"), CASES)
def test_a_transform_gives_torchvisions_result(recorded, version, kind, call):
    shapes, mean, draw = recorded[f"{version} {kind} {call}"]
    ours = summary(torch, transforms if version == "v1" else v2, kind, call)
    assert ours == (shapes, pytest.approx(mean, abs=3e-4), draw)


def test_tensors_stay_on_their_device():
    image = torch.tensor(PIXELS).permute(2, 0, 1)
    steps = [transforms.RandomCrop(20, 3, padding_mode="reflect"), transforms.ConvertImageDtype(torch.float32)]
    steps += [transforms.Resize(9), transforms.ColorJitter(0.2, 0.2, 0.2, 0.2), transforms.Normalize([0.5], [0.5])]
    results = []
    for device in ("cpu", "example"):
        torch.manual_seed(0)
        results.append(transforms.Compose(steps)(image.to(device)))
    assert results[1].device.type == "example"
    torch.testing.assert_close(results[1].cpu(), results[0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGBA", "I", "F"])
def test_padding_keeps_the_mode_and_palette(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    padded = F.pad(image, 2, padding_mode="reflect")
    assert padded.mode == mode
    expected = np.pad(np.asarray(image.convert("RGB")), [(2, 2), (2, 2), (0, 0)], "reflect")
    np.testing.assert_array_equal(padded.convert("RGB"), expected)


def test_conversions_lose_nothing():
    assert F.to_tensor(Image.fromarray(np.array([[60000]], np.uint16))).tolist() == [[[60000]]]
    assert F.to_tensor(Image.new("1", (1, 1), 1)).tolist() == [[[1.0]]]
    assert F.pil_to_tensor(Image.new("1", (1, 1), 1)).int().tolist() == [[[1]]]
    np.testing.assert_array_equal(F.to_pil_image(F.to_tensor(PIXELS)), PIXELS)
    assert np.asarray(F.to_pil_image(torch.tensor([[-0.5, 1.5]]))).tolist() == [[0, 255]]
    assert F.convert_image_dtype(torch.tensor([1, 255], dtype=torch.uint8), torch.int16).tolist() == [128, 32640]


def test_normalize_passes_gradients_after_a_call_in_inference_mode():
    normalize, image = transforms.Normalize([1, 2], [4, 8]), torch.ones(2, 1, 1, requires_grad=True)
    with torch.inference_mode():
        assert normalize(image).tolist() == [[[0]], [[-0.125]]]
    normalize(image).sum().backward()
    assert image.grad.tolist() == [[[0.25]], [[0.125]]]


def test_a_crop_outside_the_image_is_zeros_and_a_quarter_turn_is_exact():
    image = torch.arange(1.0, 7).view(1, 2, 3)
    assert F.crop(image, -1, 2, 2, 2).tolist() == [[[0, 0], [3, 0]]]
    assert F.crop(image, -9, -9, 1, 2).tolist() == [[[0, 0]]]
    assert F.rotate(image, 90, expand=True).equal(image.rot90(1, (1, 2)))


def test_v2_changes_the_images_of_a_sample_alike():
    steps = v2.Compose([v2.ToImage(), v2.RandomCrop(9), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)])
    Sample = namedtuple("Sample", "image others")
    label = torch.tensor([3])
    first, (second, others) = steps(Image.fromarray(PIXELS), Sample(PIXELS, {"label": label, "name": "cat"}))
    assert isinstance(first, tv_tensors.Image)
    assert (first.shape, first.dtype, type(first + 1)) == ((3, 9, 9), torch.float32, torch.Tensor)
    assert first.equal(second)
    assert 0.5 < first.max() <= 1
    assert others == {"label": label, "name": "cat"}
    assert pickle.loads(pickle.dumps(first)).equal(first)


def test_v2_takes_only_the_first_plain_tensor_for_an_image():
    row = torch.tensor([[[1, 2]]])
    assert [each.tolist() for each in v2.RandomHorizontalFlip(1)(row, row)] == [[[[2, 1]]], [[[1, 2]]]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: transforms.Normalize([0], [1])(Image.new("L", (2, 2))), TypeError, "ToTensor"),
        (lambda: transforms.Normalize([0], [0])(torch.ones(1, 2, 2)), ValueError, "std evaluated to zero"),
        (lambda: transforms.Normalize([0] * 3, [1] * 3)(torch.ones(1, 2, 2)), RuntimeError, "broadcast shape"),
        (lambda: transforms.ToTensor()(torch.ones(1, 2, 2)), TypeError, "should be PIL Image or ndarray"),
        (lambda: transforms.Resize(4)(PIXELS), TypeError, "should be PIL Image or Tensor"),
        (lambda: transforms.RandomCrop(3)(torch.ones(1, 2, 4)), ValueError, r"larger than input image size \(2, 4\)"),
        (lambda: transforms.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: transforms.RandomHorizontalFlip(50), ValueError, "probability"),
        (lambda: transforms.AutoAugment(), NotImplementedError, "torchvision.transforms.AutoAugment"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_grids(tmp_path):
    batch = torch.tensor([0.0, 1, 4]).view(3, 1, 1, 1)
    grid = utils.make_grid(batch, nrow=2, padding=1, pad_value=9, normalize=True)
    assert grid.tolist() == [[[9] * 5, [9, 0, 9, 0.25, 9], [9] * 5, [9, 1, 9, 9, 9], [9] * 5]] * 3
    assert utils.make_grid(torch.ones(4, 5)).shape == (3, 4, 5)
    utils.save_image(list(batch.requires_grad_() / 2), tmp_path / "grid.png", padding=0)
    with Image.open(tmp_path / "grid.png") as saved:
        assert np.asarray(saved).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


if __name__ == "__main__":
    import torch as oracle
    import torchvision.transforms.v2

    versions = {"v1": torchvision.transforms, "v2": torchvision.transforms.v2}
    lines = [
        f"{json.dumps(f'{version} {kind} {call}')}: {json.dumps(summary(oracle, namespace, kind, call))}"
        for version, namespace in versions.items()
        for kind, call in CASES
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
