"""Records the facts about torchvision's published weights, for the models that `rushlight.vision.models` has.

Run it with a Python that has torchvision. It downloads nothing.
"""

import json
from pathlib import Path

from torchvision import models

FOLDER = Path(__file__).parents[1] / "core/rushlight/vision/models"
FAMILIES = "alexnet convnext* densenet* efficientnet* mobilenet* *resne* squeezenet* vgg* vit*".split()


def row(weights: models.WeightsEnum, categories: list[str]) -> dict[str, object]:
    transforms = {name: getattr(value, "value", value) for name, value in weights.transforms.keywords.items()}
    meta = {name: value for name, value in weights.meta.items() if name != "_docs" and value != categories}
    return {"url": weights.url, "transforms": transforms, "meta": meta}


def main() -> None:
    categories = models.ResNet18_Weights.DEFAULT.meta["categories"]
    (FOLDER / "imagenet.txt").write_text("\n".join(categories) + "\n", encoding="utf-8")
    lines = []
    for name in models.list_models(models, include=FAMILIES):
        choices = models.get_model_weights(name)
        members = {each.name: row(each, categories) for each in choices} | {"DEFAULT": choices.DEFAULT.name}
        lines.append(f'"{choices.__name__.removesuffix("_Weights")}": {json.dumps(members)}')
    (FOLDER / "weights.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
