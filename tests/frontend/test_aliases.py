"""Tensors that show another's memory in their own way: conjugates, `.data`, and storages that change size."""

import copy
import pickle

import pytest

WRITES = {
    "scale": lambda torch, v: v.mul_(1 + 2j),
    "by its base": lambda torch, v: v.add_(v.conj().clone()),
    "row": lambda torch, v: v[1].copy_(torch.tensor([1j, 2 + 1j])),
    "index": lambda torch, v: v.index_put_((torch.tensor([0, 0]),), torch.tensor(1j), accumulate=True),
    "mask": lambda torch, v: v.masked_fill_(v.real > 0, 3j),
    "imag": lambda torch, v: v.imag.add_(1),
    "real": lambda torch, v: v.real.zero_(),
    "out": lambda torch, v: torch.mul(torch.full((3, 2), 1j), 2, out=v),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_to_an_adjoint_reaches_its_base(agrees, write):
    def program(torch):
        base = torch.randn(2, 3, dtype=torch.complex64)
        view = base.mH
        write(torch, view)
        before = view.clone()
        base.mul_(1j)
        return before, base, view, view.is_conj(), view.imag, view.imag.is_neg(), view @ base, view.conj().is_conj()

    agrees(program)


@pytest.mark.parametrize("write", [WRITES[each] for each in ("scale", "row", "imag")])
def test_gradients_pass_through_such_a_write(agrees, write):
    def program(torch):
        leaf = torch.randn(2, 3, dtype=torch.complex64, requires_grad=True)
        view = (base := leaf * 2).mH
        other = base.conj().imag
        write(torch, view)
        return torch.autograd.grad(
            (base * torch.randn(2, 3, dtype=torch.complex64)).real.sum() + other.square().sum(), leaf
        )

    agrees(program)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: x.data]
)
def test_a_duplicate_keeps_the_conjugation(agrees, duplicate):
    agrees(
        lambda torch: [duplicate(each) for each in (torch.tensor([1 + 2j]).conj(), torch.tensor([1 + 2j]).conj().imag)]
    )


@pytest.mark.parametrize("share", [lambda torch, x: x.numpy(), lambda torch, x: torch.view_as_real(x)])
def test_the_memory_of_a_conjugate_is_not_handed_out(agrees, share):
    agrees(lambda torch: share(torch, torch.tensor([1j]).conj()), raises=True)


def test_aliases_follow_a_tensor_that_grows(agrees):
    def program(torch):
        x = torch.zeros(2)
        aliases = x.data, x.view(torch.int32), x.data.data[1:]
        x.resize_(1000).fill_(1)
        aliases[0].add_(1)
        return aliases, x[:3]

    agrees(program)


def test_a_storage_can_be_freed_and_refilled():
    import rushlight as torch

    x = torch.arange(6.0)
    head, tail, storage = x[:2], x.data[4:], x.untyped_storage()
    assert storage.resize_(8).nbytes() == 8
    assert head.add_(1).tolist() == [1, 2]
    for use in x.sum, tail.tolist, tail.zero_, x.numpy, lambda: head + tail, lambda: x[torch.tensor([5])]:
        with pytest.raises(RuntimeError, match="has been resized"):
            use()
    storage.resize_(0).resize_(24)
    assert (x.fill_(3).tolist(), tail.tolist()) == ([3] * 6, [3, 3])
    with pytest.raises(RuntimeError, match="not resizable"):
        torch.from_numpy(x.numpy()).untyped_storage().resize_(0)


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_autograd_notices_set_whatever_the_versions(agrees, writes):
    def program(torch):
        weight, other, x = torch.ones(2).add_(1), torch.ones(2), torch.ones(2, requires_grad=True)
        for _ in range(writes):
            other.add_(1)
        loss = (weight * x).sum()
        weight.set_(other)
        loss.backward()

    agrees(program, raises=True)


@pytest.mark.parametrize("op", ["exp", "sin"])
def test_a_pack_hook_must_not_write(agrees, op):
    def program(torch):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.mul_(2), lambda t: t):
            getattr(torch.ones(2, requires_grad=True) * 1, op)()

    agrees(program, raises=True)


def test_anomalies_are_found_in_a_graph_from_outside(agrees):
    def program(torch):
        loss = (torch.zeros(1, requires_grad=True).sqrt() * 0).sum()
        with torch.autograd.set_detect_anomaly(True):
            loss.backward()

    agrees(program, raises=True)
