"""One rank of a job on NCCL, with a GPU for each rank."""

import copy
import itertools

import cupy
import pytest

import rushlight as torch
import rushlight.distributed as dist
from rushlight.distributed._job import polls

dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
torch.cuda.set_device(dist.get_node_local_rank(0))
total = size * (size + 1) // 2


def own(*shape, dtype=torch.float32):
    return torch.full(shape, rank + 1, dtype=dtype).cuda()


def check(tensor, value):
    assert tensor.is_cuda
    assert tensor.flatten().tolist() == [value] * tensor.numel(), (tensor, value)


for dtype in torch.float32, torch.bfloat16, torch.complex64, torch.int64:
    dist.all_reduce(x := own(3, dtype=dtype))
    check(x, total)

x, y = own(2, 4), own(3)
works = dist.all_reduce(x[:, ::2], dist.ReduceOp.AVG, async_op=True), dist.broadcast(y, size - 1, async_op=True)
for work in reversed(works):
    work.wait()
check(x[:, ::2], total / size)
check(x[:, 1::2], rank + 1)
check(y, size)

dist.reduce(x := own(2), size - 1)
check(x, total if rank == size - 1 else rank + 1)

dist.all_gather(parts := [own(2) for _ in range(size)], own(2))
dist.all_gather_into_tensor(whole := own(size, 2), own(2))
for position in range(size):
    check(parts[position], position + 1)
    check(whole[position], position + 1)

dist.reduce_scatter_tensor(x := own(2), whole)
check(x, size * (rank + 1))

torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Linear(3, 2).cuda(), device_ids=[torch.cuda.current_device()]
)
alone = copy.deepcopy(model.module).cpu()
torch.manual_seed(0)
shards = torch.randn(size, 4, 3)
model(shards[rank]).backward(torch.ones(4, 2).cuda())
alone(shards).backward(torch.ones(size, 4, 2) / size)
torch.testing.assert_close(model.module.weight.grad.cpu(), alone.weight.grad)
weights = [None] * size
dist.all_gather_object(weights, alone.weight.tolist())
assert weights == weights[:1] * size

# These two go through the host.
dist.all_reduce(x := own(2), dist.ReduceOp.MAX)
dist.all_reduce(y := own(2, dtype=torch.int16))
check(x, size)
check(y, total)

if hasattr(cupy, "EMULATED"):
    counts = cupy.cuda._machine.counts
    assert counts.collectives == 12

    # A collective starts though nothing polls, even on a rank that gets there first.
    if rank:
        dist.recv(torch.empty(1), 0)
    work = dist.all_reduce(x := own(2), async_op=True)
    if rank == 0:
        dist.send(torch.empty(1), 1)
    assert any(counts.collectives > 12 for _ in itertools.takewhile(lambda waited: waited < 60, polls()))
    work.wait()
    check(x, total)

# A wait for the device completes collectives, whichever way they travel.
dist.all_reduce(x := own(2), async_op=True)
dist.all_reduce(y := own(2), dist.ReduceOp.MAX, async_op=True)
dist.all_gather_into_tensor(whole := own(size, 2), own(2), async_op=True)
torch.cuda.synchronize()
check(x, total)
check(y, size)
check(whole[-1], size)

# Results are ready on the stream that waits, whichever one started the collective or found that it had ended.
first, second, third = (torch.cuda.Stream() for _ in range(3))
with first:
    work = dist.all_reduce(x := own(2), async_op=True)
with second:
    dist.barrier()
with third:
    work.wait()
    check(x, total)

# The ranks reach the collectives of two groups in opposite orders, and then the buckets of two models.
groups = [dist.new_group(), dist.new_group()]
for group in groups:
    dist.all_reduce(own(2), group=group)
tensors = [[own(2) * (10 * which + turn) for turn in range(4)] for which in range(2)]
for which in (1, 0) if rank % 2 else (0, 1):
    for x in tensors[which]:
        dist.all_reduce(x, group=groups[which], async_op=True)
torch.cuda.synchronize()
for which in range(2):
    for turn, x in enumerate(tensors[which]):
        check(x, total * (10 * which + turn))

models = [torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 2).cuda(), bucket_cap_mb=0) for _ in range(2)]
outputs = [models[which](own(4, 3) * (which + 1)) for which in ((1, 0) if rank % 2 else (0, 1))]
torch.autograd.backward(outputs, [torch.ones(4, 2).cuda()] * 2)
for which, each in enumerate(models):
    check(each.module.weight.grad, 4 * (which + 1) * total / size)

with pytest.raises(RuntimeError, match="index 7 is out of bounds"):
    dist.all_reduce(own(2)[torch.tensor([7]).cuda()])

if size > 1:
    with pytest.raises(dist.DistBackendError, match="The ranks disagree"):
        dist.all_reduce(own(rank + 1))
    dist.all_reduce(own(rank + 1), async_op=True)
    dist.all_reduce(x := own(2))
    check(x, total)
    with pytest.raises(dist.DistBackendError, match="The ranks disagree"):
        torch.cuda.synchronize()
    torch.cuda.synchronize()
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="has exited"):
            dist.all_reduce(own(2))
