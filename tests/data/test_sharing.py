"""Tensors that several processes see, and `multiprocessing.spawn`."""

import os
import subprocess
import sys
import threading

import pytest

import rushlight as torch
import rushlight.multiprocessing as mp

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def test_everything_over_a_storage_moves_with_it():
    base = torch.arange(4.0)
    relatives = [base[1:], base.data, base.view(torch.int32), base.detach()]
    assert not base.is_shared()
    base.data.share_memory_()
    mp.start_processes(lambda _: base.zero_(), start_method="fork")
    assert [(each.is_shared(), each.any().item()) for each in [base, *relatives]] == [(True, False)] * 5
    assert not base.clone().is_shared()
    assert torch.empty(0).share_memory_().is_shared()


def test_a_module_is_shared_in_one_file():
    model = torch.nn.Sequential(*[torch.nn.Linear(2, 2) for _ in range(50)])
    values, before = [each.tolist() for each in model.parameters()], len(os.listdir("/dev/fd"))
    assert all(each.is_shared() for each in model.share_memory().parameters())
    assert [each.tolist() for each in model.parameters()] == values
    assert len(os.listdir("/dev/fd")) <= before + 2


def test_a_device_without_host_memory_refuses():
    with pytest.raises(NotImplementedError, match="cannot be shared"):
        torch.ones(2, device="example").share_memory_()


def test_only_shared_tensors_stay_shared_in_a_pipe():
    receiver, sender = mp.Pipe(duplex=False)
    shared, private = torch.zeros(4).share_memory_(), torch.zeros(2)
    sender.send([shared[1::2], private])
    for each in receiver.recv():
        each += 1
    assert (shared.tolist(), private.tolist()) == ([0, 1, 0, 1], [0, 0])
    with pytest.raises(RuntimeError, match="non-leaf"):
        sender.send(torch.ones(1, requires_grad=True) * 2)


HOGWILD = """
import rushlight as torch, rushlight.multiprocessing as mp

def train(rank, model, done):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        (model(torch.ones(1)) - 3).square().sum().backward()
        optimizer.step()
    done[rank] = 1

if __name__ == "__main__":
    model, done = torch.nn.Linear(1, 1).share_memory(), torch.zeros(2)
    mp.spawn(train, (model, done), nprocs=2)
    print(round(model(torch.ones(1)).item(), 3), done.tolist())
"""


def test_hogwild(tmp_path):
    (tmp_path / "train.py").write_text(HOGWILD)
    assert subprocess.check_output([sys.executable, tmp_path / "train.py"], text=True) == "3.0 [1.0, 1.0]\n"


@pytest.mark.parametrize(
    ("fail", "kind", "text"),
    [
        (lambda: 1 / 0, mp.ProcessRaisedException, "ZeroDivisionError"),
        (lambda: os._exit(4), mp.ProcessExitedException, "process 1 terminated with exit code 4"),
        (lambda: os.kill(os.getpid(), 9), mp.ProcessExitedException, "signal SIGKILL"),
    ],
)
def test_the_first_failure_ends_the_others(fail, kind, text):
    with pytest.raises(kind, match=text) as caught:
        mp.start_processes(lambda rank: fail() if rank else threading.Event().wait(), nprocs=2, start_method="fork")
    assert caught.value.error_index == 1
    assert mp.active_children() == []
