"""The transforms give torchvision's pixels and use its random numbers.

`python tests/vision/test_transforms.py`, with torchvision installed, records its answers again.
"""

import copy
import json
import pickle
import random
import re
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rushlight as torch
from rushlight import vision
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
RandomOrder([CenterCrop(3), Pad(1), Resize(5)]); Compose([Pad(1), Lambda(lambda image: image), RandomCrop(9)])
RandomPerspective(); RandomPerspective(0.9, 1, fill=1); ElasticTransform(20.0, (1.0, 2.0))
RandomAdjustSharpness(1.7); RandomAdjustSharpness(0, 1); RandomAutocontrast(); RandomSolarize(0.6)"""
ON_BYTES = """RandomPosterize(3); RandomEqualize(); RandomSolarize(100); Resize(40, InterpolationMode.BICUBIC)
Resize(9); RandomResizedCrop(40, interpolation=InterpolationMode.BICUBIC); RandAugment(9, 7)
Compose([TrivialAugmentWide()] * 9)
Compose([AutoAugment(each, fill=9) for each in AutoAugmentPolicy] * 2); AugMix(); AugMix(9, 2, 4, 0.5, False)"""
ONLY_V2 = """RandomResize(5, 12); RandomShortestSize([9, 18], 20); ScaleJitter((20, 30)); RandomZoomOut(7)
JPEG((5, 90)); RandomChannelPermutation(); RandomPhotometricDistort(); Compose([Grayscale(), RGB()])"""
ON_BATCHES = """MixUp(num_classes=4); CutMix(alpha=0.4, num_classes=4); GaussianNoise(0.1); RandomEqualize(1)
RandomPosterize(2); AugMix(); Compose([ToDtype(torch.uint8, True), GaussianNoise()])"""
ON_MASKS = """Resize(9); Resize(9, InterpolationMode.NEAREST_EXACT); RandomResizedCrop(12); RandomHorizontalFlip()
RandomCrop(20, 4, fill={tv_tensors.Mask: 255, "others": 1}); RandomAffine(30, interpolation=InterpolationMode.BILINEAR)
RandomRotation(30, fill=1); ElasticTransform(); ScaleJitter((20, 30)); RandomZoomOut(); ColorJitter(0.3)
Compose([ToImage(), Normalize([1], [2]), ToDtype(torch.float64, True)]); RandomErasing(1)
ToDtype({tv_tensors.Mask: torch.int16, "others": None}, True)"""
ON_TENSORS = """Normalize([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]); ConvertImageDtype(torch.uint8); ToPILImage()
RandomErasing(); RandomErasing(1, value="random"); RandomErasing(1, value=(1, 0, 1))
Compose([CenterCrop(2), Lambda(lambda x: x.contiguous()),\
LinearTransformation(torch.ones(12, 12).tril(), torch.arange(12.0))])"""
IN_BOTH = {
    "PIL": f"{ON_BOTH}; {ON_BYTES}; ToTensor(); PILToTensor()",
    "tensor": f"{ON_BOTH}; {ON_TENSORS}",
    "bytes": ON_BYTES,
}
IN_V2 = {"PIL": ONLY_V2, "bytes": ONLY_V2, "batch": ON_BATCHES, "mask": ON_MASKS}
CASES = [
    (version, kind, call.strip())
    for version, table in [("v1", IN_BOTH), ("v2", IN_BOTH), ("v2", IN_V2)]
    for kind, calls in table.items()
    for call in calls.replace("\n", ";").split(";")
]


def sample(library, package, kind):
    pixels = library.tensor(PIXELS).permute(2, 0, 1)
    return {
        "PIL": Image.fromarray(PIXELS),
        "tensor": pixels / 255,
        "bytes": pixels,
        "batch": (library.stack([pixels, pixels.flip(1), pixels // 2]) / 255, library.tensor([3, 0, 1])),
        "mask": (pixels / 255, package.tv_tensors.Mask(pixels[0].long() % 3)),
    }[kind]


def summary(library, package, version, kind, call):
    """The shapes of four results, a mean of their values with uneven weights, and the next random number."""
    namespace = package.transforms if version == "v1" else package.transforms.v2
    transform = eval(
        call, {**vars(package.transforms), **vars(namespace), "torch": library, "tv_tensors": package.tv_tensors}
    )
    library.manual_seed(0)
    random.seed(0)
    results = [transform(sample(library, package, kind)) for _ in range(4)]
    parts = [np.asarray(part) for each in results for part in (each if isinstance(each, tuple) else [each])]
    values = np.concatenate([part.ravel() / (255 if part.dtype == np.uint8 else 1) for part in parts])
    mean = float(values @ np.cos(np.arange(len(values))) / len(values) ** 0.5)
    return sorted({f"{part.dtype}{list(part.shape)}" for part in parts}), round(mean, 5), float(library.rand(1))


@pytest.fixture(scope="module")
def recorded():
    return json.loads(RECORD.read_text(encoding="utf-8"))


@pytest.mark.parametrize(("version", "kind", "call"), CASES)
def test_a_transform_gives_torchvisions_result(recorded, version, kind, call):
    shapes, mean, draw = recorded[f"{version} {kind} {call}"]
    ours = summary(torch, vision, version, kind, call)
    rounded = kind != "tensor" and re.search("AugMix|RandAugment|AutoAugment", call)  # some bytes are one level off
    assert ours == (shapes, pytest.approx(mean, abs=2e-3 if rounded else 3e-4), draw)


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


def test_a_whole_factor_does_not_overflow_bytes():
    image = torch.tensor(PIXELS).permute(2, 0, 1)
    for adjust in (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_sharpness):
        assert adjust(image, 2).equal(adjust(image, 2.0))


def test_a_resized_mask_of_bools_keeps_what_it_touches():
    assert F.resize(torch.tensor([[[True, False]]]), (1, 4)).tolist() == [[[True, True, True, False]]]


def test_a_mask_stays_one_and_is_never_blended():
    mask = tv_tensors.Mask([[0, 9]])
    for each in (
        mask.clone(),
        mask.to(torch.uint8),
        mask.detach(),
        copy.deepcopy(mask),
        pickle.loads(pickle.dumps(mask)),
    ):
        resized = v2.functional.resize(inpt=each, size=(1, 4), interpolation=F.InterpolationMode.BICUBIC)
        assert (type(resized), resized.tolist()) == (tv_tensors.Mask, [[0, 0, 9, 9]])
    assert v2.query_size([mask, torch.ones(3, 1, 2), "label"]) == (1, 2)


def test_mixing_finds_the_labels_in_a_dict():
    batch = {"image": torch.eye(2).view(2, 2, 1, 1), "id": torch.arange(2), "Label": torch.arange(2)}
    mixed = v2.MixUp(num_classes=2)(batch)
    assert mixed["id"] is batch["id"]
    assert 0 < mixed["Label"][0, 0] < 1
    torch.testing.assert_close(mixed["image"].flatten(1), mixed["Label"])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: transforms.Normalize([0], [1])(Image.new("L", (2, 2))), TypeError, "ToTensor"),
        (lambda: transforms.Normalize([0], [0])(torch.ones(1, 2, 2)), ValueError, "std evaluated to zero"),
        (lambda: transforms.Normalize([0] * 3, [1] * 3)(torch.ones(1, 2, 2)), RuntimeError, "broadcast shape"),
        (lambda: transforms.ToTensor()(torch.ones(1, 2, 2)), TypeError, "should be PIL Image or ndarray"),
        (lambda: transforms.Resize(4)(PIXELS), TypeError, "should be PIL Image or Tensor"),
        (lambda: transforms.RandomCrop(3)(torch.ones(1, 2, 4)), ValueError, r"larger than input image size \(2, 4\)"),
        (lambda: v2.CutMix()(torch.ones(2, 1, 2, 2), torch.arange(2)), ValueError, "num_classes must be passed"),
        (lambda: v2.MixUp(num_classes=2)(torch.ones(1, 2, 2), torch.arange(2)), ValueError, "batch of 2 images"),
        (lambda: v2.RandAugment()(torch.ones(1, 2, 2), tv_tensors.Mask([[1]])), TypeError, "no mask"),
        (lambda: v2.functional.invert(tv_tensors.Mask([[1]])), TypeError, "got a Mask"),
        (lambda: transforms.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: transforms.RandomHorizontalFlip(50), ValueError, "probability"),
        (lambda: v2.RandomIoUCrop(), NotImplementedError, "torchvision.transforms.v2.RandomIoUCrop"),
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

    lines = [
        f"{json.dumps(f'{version} {kind} {call}')}: {json.dumps(summary(oracle, torchvision, version, kind, call))}"
        for version, kind, call in CASES
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
