"""Recomputing in backward gives the same gradients from less memory."""

import gc
import weakref

import pytest

import rushlight as torch
from rushlight.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

both = pytest.mark.parametrize("reentrant", [False, True])


def outcome(run, device="cpu"):
    torch.manual_seed(0)
    x, weight = (torch.randn(4, 4, device=device, requires_grad=True) for _ in range(2))

    def block(x, scale=2):
        return (x @ weight * torch.rand_like(x)).tanh() * scale

    loss = run(block, x).float().square().sum()
    between = torch.rand(1)
    loss.backward(retain_graph=True)
    loss.backward()
    return loss, x.grad, weight.grad, between, torch.rand(1)


@both
@pytest.mark.parametrize("device", ["cpu", "example"])
def test_gradients_and_random_numbers_are_unchanged(reentrant, device):
    def nested(block, x):
        def outer(x):
            return block(checkpoint(block, x.sin(), 3, use_reentrant=False))

        return checkpoint(outer, x, use_reentrant=reentrant)

    torch.testing.assert_close(outcome(nested, device), outcome(lambda block, x: block(block(x.sin(), 3)), device))


@both
def test_autocast_is_restored(reentrant):
    cast = torch.autocast("cpu", torch.bfloat16)
    got = outcome(cast(lambda block, x: checkpoint(block, x, use_reentrant=reentrant)))
    torch.testing.assert_close(got, outcome(cast(lambda block, x: block(x))), rtol=0, atol=0)


@both
def test_only_one_segment_is_in_memory_at_a_time(reentrant):
    alive, counts = weakref.WeakSet(), []

    def layer(x):
        alive.add((result := x.tanh())._storage)
        counts.append(len(alive))
        return result

    x = torch.ones(3, requires_grad=True)
    gc.disable()
    try:
        checkpoint_sequential([layer] * 100, 10, x, use_reentrant=reentrant).sum().backward()
    finally:
        gc.enable()
    assert max(counts) <= 21
    assert len(counts) <= 190
    assert not alive
    assert x.grad.all()


def test_keywords_structures_and_higher_orders(agrees):
    def program(torch):
        import importlib

        def energy(pair, *, power):
            (slope,) = torch.autograd.grad((pair[0].sin() * pair[1]).sum(), pair[0], create_graph=True)
            return {"value": slope**power}

        run = importlib.import_module(f"{torch.__name__}.utils.checkpoint").checkpoint
        a, b = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
        (first,) = torch.autograd.grad(
            run(energy, [a, b], power=3, use_reentrant=False)["value"].sum(), a, create_graph=True
        )
        return first, torch.autograd.grad(first.sum(), [a, b])

    agrees(program)


@both
def test_a_changed_input_is_refused(reentrant):
    x = torch.ones(2, requires_grad=True) * 2
    result = checkpoint(torch.exp, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_saved_tensor_that_the_function_changes_is_refused():
    result = checkpoint(lambda x: x.exp().add_(1).sin(), torch.ones(2, requires_grad=True), use_reentrant=False)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("second", [lambda x: x[:1].sin(), lambda x: x + 1])
def test_a_second_run_that_differs_is_refused(second):
    runs = [second, torch.sin]
    result = checkpoint(lambda x: runs.pop()(x), torch.ones(2, requires_grad=True), use_reentrant=False)
    with pytest.raises(CheckpointError, match="different"):
        result.sum().backward()


def test_the_reentrant_kind_refuses_a_partial_backward():
    x = torch.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"incompatible with \.grad"):
        torch.autograd.grad(checkpoint(torch.sin, x, use_reentrant=True), x)
