"""From one seed, a model starts, shuffles and drops out as in PyTorch, and so its losses are the same."""

import pytest

import rushlight

STEPS, BATCH, CLASSES = 20, 16, 4


def mlp(torch):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, CLASSES))
    inputs = torch.randn(72, 12)
    return model, inputs, inputs[:, :CLASSES].argmax(1), lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9)


def convnet(torch):
    nn = torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(CLASSES, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Dropout2d(0.1), nn.Conv2d(8, 8, 2, groups=2), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Linear(8, CLASSES),
    )
    labels = torch.randint(CLASSES, (72,))
    inputs = torch.randn(72, CLASSES, 6, 6) + torch.eye(CLASSES)[labels, :, None, None]
    return model, inputs, labels, lambda weights: torch.optim.Adam(weights, 0.02)


def sequence_model(torch, body):
    """Learns to name the last token of a sequence."""

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.body, self.head = torch.nn.Embedding(CLASSES, 16), body, torch.nn.Linear(16, CLASSES)

        def forward(self, tokens):
            states = self.body(self.embedding(tokens))
            return self.head((states[0] if isinstance(states, tuple) else states)[:, -1])

    inputs = torch.randint(CLASSES, (72, 5))
    return Model(), inputs, inputs[:, -1], lambda weights: torch.optim.AdamW(weights, 0.01)


def lstm(torch):
    return sequence_model(torch, torch.nn.LSTM(16, 16, num_layers=2, dropout=0.2, batch_first=True))


def transformer(torch):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)
    return sequence_model(torch, torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False))


def losses(torch, build, device="cpu"):
    """The loss of each step over several epochs with a short last batch, and then the loss in evaluation mode."""
    torch.manual_seed(0)
    model, inputs, labels, make_optimiser = build(torch)
    optimiser = make_optimiser(model.to(device).parameters())
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, labels), BATCH, shuffle=True)
    curve = []
    for _ in range(STEPS // len(loader)):
        for batch, targets in loader:
            loss = torch.nn.functional.cross_entropy(model(batch.to(device)), targets.to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            curve.append(loss.item())
    assert len(curve) == STEPS
    with torch.no_grad():
        return [*curve, torch.nn.functional.cross_entropy(model.eval()(inputs.to(device)), labels.to(device)).item()]


MODELS = [mlp, convnet, lstm, transformer]


@pytest.mark.parametrize("build", MODELS)
def test_the_curve_is_pytorchs(oracle, build):
    assert losses(rushlight, build) == pytest.approx(losses(oracle, build), rel=2e-4, abs=1e-6)


@pytest.mark.parametrize("build", MODELS)
def test_a_minimal_backend_learns_the_same(build):
    curve = losses(rushlight, build, "example")
    assert curve[-1] < 0.7 * curve[0]
    assert curve == pytest.approx(losses(rushlight, build), rel=2e-4, abs=1e-6)
