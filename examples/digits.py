"""Train a small convolutional network on scikit-learn's handwritten digits, which need no download.

pip install '.[examples]'
python examples/digits.py --device cpu
tensorboard --logdir runs
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import trange

import rushlight as torch
from rushlight import nn
from rushlight.utils.data import DataLoader, TensorDataset, random_split
from rushlight.utils.tensorboard import SummaryWriter

Scores = dict[str, float]


def make_loaders(batch_size: int) -> tuple[DataLoader, DataLoader]:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32).unsqueeze(1) / 16
    train, test = random_split(TensorDataset(images, torch.tensor(digits.target)), [0.8, 0.2])
    return DataLoader(train, batch_size, shuffle=True), DataLoader(test, batch_size)


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def run_epoch(model: nn.Module, loader: DataLoader, device: str, optimizer: torch.optim.Adam | None = None) -> Scores:
    """One pass over the data, which trains the model if there is an optimiser."""
    model.train(optimizer is not None)
    total_loss = correct = 0.0
    for images, labels in loader:
        images, labels = images.to(device), labels.to(device)
        with torch.set_grad_enabled(model.training):
            logits = model(images)
            loss = nn.functional.cross_entropy(logits, labels)
        if optimizer is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        total_loss += loss.item() * len(labels)
        correct += (logits.argmax(1) == labels).sum().item()
    return {"loss": total_loss / len(loader.dataset), "accuracy": correct / len(loader.dataset)}


def plot(history: dict[str, list[Scores]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for split, epochs in history.items():
            axes.plot(range(1, len(epochs) + 1), [scores[metric] for scores in epochs], ".-", label=split)
        axes.set(xlabel="epoch", ylabel=metric)
        axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/digits"), help="the folder for the logs and the plot")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    torch.manual_seed(args.seed)
    train, test = make_loaders(args.batch_size)
    model = make_model().to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    history: dict[str, list[Scores]] = {"train": [], "test": []}
    with SummaryWriter(args.out) as writer, trange(1, args.epochs + 1, unit="epoch") as epochs:
        for epoch in epochs:
            history["train"].append(run_epoch(model, train, args.device, optimizer))
            history["test"].append(run_epoch(model, test, args.device))
            for split, scores in history.items():
                for metric, value in scores[-1].items():
                    writer.add_scalar(f"{metric}/{split}", value, epoch)
            epochs.set_postfix(history["test"][-1])

    plot(history, args.out / "curves.png")
    print(f"test accuracy {history['test'][-1]['accuracy']:.1%}; logs and curves.png are in {args.out}")


if __name__ == "__main__":
    main()
