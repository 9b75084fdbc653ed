"""Records the data that `rushlight.vision` takes from torchvision: its published weights, and AutoAugment's policies.

Run it with a Python that has torchvision. It downloads nothing.
"""

import json
from pathlib import Path

from torchvision import models, transforms

FOLDER = Path(__file__).parents[1] / "core/rushlight/vision"
FAMILIES = "alexnet convnext* densenet* efficientnet* mobilenet* *resne* squeezenet* vgg* vit*".split()


def row(weights: models.WeightsEnum, categories: list[str]) -> dict[str, object]:
    steps = {name: getattr(value, "value", value) for name, value in weights.transforms.keywords.items()}
    meta = {name: value for name, value in weights.meta.items() if name != "_docs" and value != categories}
    return {"url": weights.url, "transforms": steps, "meta": meta}


def write(name: str, table: dict[str, object]) -> None:
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
    (FOLDER / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    categories = models.ResNet18_Weights.DEFAULT.meta["categories"]
    (FOLDER / "models/imagenet.txt").write_text("\n".join(categories) + "\n", encoding="utf-8")
    table = {}
    for choices in map(models.get_model_weights, models.list_models(models, include=FAMILIES)):
        members = {each.name: row(each, categories) for each in choices} | {"DEFAULT": choices.DEFAULT.name}
        table[choices.__name__.removesuffix("_Weights")] = members
    write("models/weights.json", table)
    policies = {each.value: transforms.AutoAugment(each).policies for each in transforms.AutoAugmentPolicy}
    write("transforms/policies.json", policies)


if __name__ == "__main__":
    main()
