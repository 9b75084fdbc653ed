"""A script as it is written for torchrun: `train.py CHECKPOINT [EPOCH_AT_WHICH_RANK_1_IS_KILLED]`."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

checkpoint, fatal_epoch = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

torch.manual_seed(0)
data = TensorDataset(torch.randn(96, 8), torch.randint(3, (96,)))
torch.manual_seed(rank)
model = inner = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.LayerNorm(32), nn.Linear(32, 3))
if ranks > 1:
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(inner, bucket_cap_mb=0.0005)
sampler = DistributedSampler(data) if ranks > 1 else DistributedSampler(data, 1, 0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

state = torch.load(checkpoint) if checkpoint.exists() else {"epoch": 0}
if state["epoch"]:
    inner.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])

for epoch in range(state["epoch"], 4):
    sampler.set_epoch(epoch)
    for step, (x, y) in enumerate(DataLoader(data, 12 // ranks, sampler=sampler)):
        if (rank, epoch, step) == (1, fatal_epoch, 3):
            os.kill(os.getpid(), signal.SIGKILL)
        with model.no_sync() if ranks > 1 and step % 2 == 0 else nullcontext():
            nn.functional.cross_entropy(model(x), y).backward()
        if step % 2:
            optimizer.step()
            optimizer.zero_grad()
    if rank == 0:
        torch.save({"epoch": epoch + 1, "model": inner.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint)
