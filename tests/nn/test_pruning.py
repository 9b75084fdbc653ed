import importlib

import pytest


def pruned(steps):
    def program(torch):
        prune, layer = importlib.import_module(f"{torch.__name__}.nn.utils.prune"), torch.nn.Conv1d(4, 6, 3)
        steps(torch, prune, layer)
        layer(torch.randn(4, 5)).sum().backward()
        return layer.state_dict(), layer.weight, [each.grad for each in layer.parameters()], prune.is_pruned(layer)

    return program


@pytest.mark.parametrize(
    "steps",
    [
        lambda torch, prune, m: prune.identity(m, "bias"),
        lambda torch, prune, m: prune.l1_unstructured(prune.random_unstructured(m, "weight", 0.3), "weight", 7),
        lambda torch, prune, m: prune.ln_structured(prune.random_structured(m, "weight", 1, 0), "weight", 0.4, 2, 0),
        lambda torch, prune, m: prune.ln_structured(prune.l1_unstructured(m, "weight", 0.5), "weight", 1, 1, -1),
        lambda torch, prune, m: prune.l1_unstructured(m, "weight", 0.5, torch.randn(6, 4, 3)),
        lambda torch, prune, m: prune.remove(prune.custom_from_mask(m, "bias", torch.arange(6) > 2), "bias"),
        lambda torch, prune, m: prune.global_unstructured(
            [(prune.l1_unstructured(m, "weight", 5), "weight"), (m, "bias")], prune.L1Unstructured, amount=0.5
        ),
    ],
)
def test_pruning(agrees, steps):
    agrees(pruned(steps))


@pytest.mark.parametrize(
    "steps",
    [
        lambda torch, prune, m: prune.l1_unstructured(m, "bias", 7),
        lambda torch, prune, m: prune.l1_unstructured(m, "bias", 1.5),
        lambda torch, prune, m: prune.random_structured(m, "bias", 1, 0),
        lambda torch, prune, m: prune.remove(m, "bias"),
    ],
)
def test_what_cannot_be_pruned(agrees, steps):
    agrees(pruned(steps), raises=True)
