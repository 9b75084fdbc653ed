"""Known values for every exchange, on three ranks."""

import graphlib
import itertools
import math
import os
import random
import warnings
from datetime import timedelta
from types import SimpleNamespace

import torch
import torch.distributed as dist
from checking import raises, run_checks
from torch.distributed import ReduceOp

from rushlight.distributed._job import job
from rushlight.distributed._sequencing import Ticket, sequencer

RANK = int(os.environ["RANK"])


def reduced(values, op=ReduceOp.SUM, **options):
    tensor = torch.tensor(values, **options)
    assert dist.all_reduce(tensor, op) is None
    return tensor.tolist()


def check_every_operation():
    expected = {"SUM": 15, "PRODUCT": 105, "MIN": 3, "MAX": 7, "BAND": 1, "BOR": 7, "BXOR": 1}
    for dtype in torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64:
        assert {name: reduced(3 + 2 * RANK, ReduceOp[name], dtype=dtype) for name in expected} == expected
    expected = {"SUM": 15, "PRODUCT": 105, "MIN": 3, "MAX": 7, "AVG": 5}
    for dtype in torch.float16, torch.bfloat16, torch.float32, torch.float64:
        assert {name: reduced(3 + 2 * RANK, ReduceOp[name], dtype=dtype) for name in expected} == expected
    assert reduced([RANK + 1j], ReduceOp.AVG) == [1 + 1j]
    assert reduced([True, RANK == 1, False]) == [True, True, False]
    assert reduced([True, RANK == 1, False], ReduceOp.MIN) == [True, False, False]
    assert reduced([2**60 + RANK]) == [3 * 2**60 + 3]
    assert reduced([]) == []


def check_halves_round_once():
    assert reduced([60000.0], ReduceOp.AVG, dtype=torch.float16) == [60000]
    assert reduced([[256.0, 1.0, 1.0][RANK]], dtype=torch.bfloat16) == [258]


def check_extremes_keep_a_nan_from_any_rank():
    for op in ReduceOp.MIN, ReduceOp.MAX:
        assert all(map(math.isnan, reduced([math.nan if rank == RANK else 1.0 for rank in range(3)], op)))


def check_windows_change_only_their_own_elements():
    for device in "cpu", "numpy", "example":
        base = torch.arange(12.0, device=device).view(3, 4)
        dist.all_reduce(base[:, 1])
        dist.all_reduce(base[2, 2:])
        assert base.tolist() == [[0, 3, 2, 3], [4, 15, 6, 7], [8, 27, 30, 33]]


def check_ranks_may_differ_in_layout():
    values = torch.arange(6.0).view(2, 3)
    tensor = values.t().contiguous().t() if RANK == 1 else values.clone()
    dist.all_reduce(tensor)
    assert tensor.equal(values * 3)


def check_host_tensors_are_not_copied():
    tensor = torch.ones(1 << 18)
    statistics = tensor.device._backend.memory_stats
    before = statistics()
    work = dist.all_reduce(tensor, async_op=True)
    assert statistics() == before
    work.wait()
    assert tensor.eq(3).all()


def check_tensors_that_require_gradients():
    weight = torch.full((2, 2), float(RANK), requires_grad=True)
    dist.broadcast(weight.t(), 2)
    dist.all_reduce(weight)
    assert weight.is_leaf
    assert weight.tolist() == [[6, 6], [6, 6]]


def check_reduce_and_broadcast():
    tensor = torch.tensor([RANK + 1.0], dtype=torch.bfloat16)
    dist.reduce(tensor, dst=1)
    assert tensor.item() == [1, 6, 3][RANK]
    dist.broadcast(tensor, src=1)
    assert tensor.item() == 6


def check_gathering():
    own = torch.full((RANK,), RANK, dtype=torch.int16)
    everyone = [torch.empty(rank, dtype=torch.int16) for rank in range(3)]
    dist.all_gather(everyone, own)
    assert [each.tolist() for each in everyone] == [[], [1], [2, 2]]
    stacked = torch.full((3, 2), float(RANK))
    dist.all_gather_into_tensor(stacked, stacked[RANK])
    assert stacked.tolist() == [[0, 0], [1, 1], [2, 2]]
    columns = torch.zeros(2, 3)
    dist.gather(torch.tensor([RANK, 5.0]), list(columns.unbind(1)) if RANK == 2 else None, dst=2)
    assert columns.tolist() == ([[0, 1, 2], [5, 5, 5]] if RANK == 2 else [[0] * 3] * 2)


def check_scattering():
    own = torch.zeros(2, device="example")
    dist.scatter(own, list(torch.arange(6.0).view(3, 2)) if RANK == 0 else None)
    assert own.tolist() == [2 * RANK, 2 * RANK + 1]
    dist.reduce_scatter(own, list(torch.arange(6.0).view(3, 2) + RANK), ReduceOp.MAX)
    assert own.tolist() == [2 * RANK + 2, 2 * RANK + 3]
    for dtype in torch.float16, torch.float32:
        whole = torch.arange(3, dtype=dtype) + RANK
        dist.reduce_scatter_tensor(whole[RANK], whole, ReduceOp.AVG)
        assert whole[RANK].item() == RANK + 1


def check_all_to_all():
    sent, received = torch.arange(3) + 10 * RANK, torch.empty(3, dtype=torch.int64)
    dist.all_to_all(list(received), list(sent))
    assert received.tolist() == [RANK, 10 + RANK, 20 + RANK]
    rows = torch.empty(3 * RANK, 2)
    dist.all_to_all_single(rows, torch.full((3, 2), float(RANK)), [RANK] * 3, [0, 1, 2])
    assert rows[:, 1].tolist() == sorted([0, 1, 2] * RANK)


def check_messages():
    got = torch.zeros(2, 2)
    operations = [
        dist.P2POp(dist.isend, torch.tensor([RANK, 9.0]), (RANK + 1) % 3),
        dist.P2POp(dist.irecv, got[:, 0], (RANK - 1) % 3),
    ]
    assert all(work.wait() for work in dist.batch_isend_irecv(operations))
    assert got.tolist() == [[(RANK - 1) % 3, 0], [9, 0]]
    if RANK:
        dist.send(torch.tensor(RANK), 0, tag=RANK)
    for tag in (2, 1) if RANK == 0 else ():
        assert dist.recv(number := torch.tensor(0), tag=tag) == number.item() == tag


def check_messages_that_come_before_their_receives_keep_their_order():
    works = [dist.isend(torch.tensor(number), 0) for number in range(3) if RANK == 2]
    dist.barrier()
    if RANK == 0:
        numbers = torch.full([3], -1)
        works = [dist.irecv(number, source) for number, source in zip(numbers, (None, 2, None), strict=True)]
    assert all(work.wait() for work in reversed(works))
    assert RANK or numbers.tolist() == [0, 1, 2]


def check_async_work_outlives_its_handle_and_inputs():
    results = [torch.zeros(3, 1 << 16) for _ in range(4)]
    for step, result in enumerate(results):
        dist.all_gather(list(result), torch.full((1 << 17,), float(step + RANK))[::2], async_op=True)
        torch.full((1 << 16,), -1.0)  # would reuse the memory of a buffer that was freed too soon
    work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
    dist.barrier()
    assert work.is_completed()
    assert work.result()[0] is tensor
    assert all(each.eq(torch.arange(3.0)[:, None] + step).all() for step, each in enumerate(results))


def check_objects():
    dist.all_gather_object(everyone := [None] * 3, {"rank": torch.ones(RANK)})
    assert [len(each["rank"]) for each in everyone] == [0, 1, 2]
    dist.broadcast_object_list(items := ["é" * RANK, RANK], src=2)
    assert items == ["éé", 2]
    dist.gather_object(RANK * "x", gathered := [None] * 3 if RANK == 1 else None, dst=1)
    assert gathered == (["", "x", "xx"] if RANK == 1 else None)
    dist.scatter_object_list(own := [None], ["a", ["b"], None])
    assert own == [["a", ["b"], None][RANK]]
    if RANK == 2:
        dist.send_object_list([1, "two"], 0)
    if RANK == 0:
        assert (dist.recv_object_list(items), items) == (2, [1, "two"])


def check_subgroups():
    own, groups = dist.new_subgroups_by_enumeration([[0, 2]])
    assert own is None if RANK == 1 else (groups == [own] and dist.get_process_group_ranks(own) == [0, 2])
    own, groups = dist.new_subgroups(1)
    assert (groups.index(own), len(groups), own.size()) == (RANK, 3, 1)
    with raises(ValueError, "must be divisible"):
        dist.new_subgroups(2)


def check_differentiable_collectives():
    """Each against the same map, from all the ranks' inputs to this rank's output, computed in one process."""
    from torch.distributed.nn import functional as F

    rows = torch.arange(3)
    cases = [
        (lambda x: F.broadcast(x, 1), lambda xs, rank: xs[1]),
        (lambda x: F.reduce(x, 2, ReduceOp.AVG), lambda xs, rank: xs.mean(0) * (rank == 2)),
        (F.all_reduce, lambda xs, rank: xs.sum(0)),
        (lambda x: torch.stack(F.gather(x, 1)), lambda xs, rank: xs * (rank == 1)),
        (lambda x: F.scatter(list(x), 2), lambda xs, rank: xs[2, rank]),
        (lambda x: torch.stack(F.all_gather(x)), lambda xs, rank: xs),
        (lambda x: F.reduce_scatter(torch.empty(2), list(x)), lambda xs, rank: xs[:, rank].sum(0)),
        (lambda x: torch.stack(F.all_to_all(list(torch.empty(3, 2)), list(x))), lambda xs, rank: xs[rows, rank]),
        (
            lambda x: F.all_to_all_single(torch.empty(3 * RANK, 2), x, [RANK] * 3, [0, 1, 2]),
            lambda xs, rank: xs[:, rank * (rank - 1) // 2 :][:, :rank].flatten(0, 1),
        ),
    ]

    def derivatives(loss, x):
        (first,) = torch.autograd.grad(loss, x, create_graph=True)
        return first, *torch.autograd.grad(first.square().sum(), x)

    for collective, alone in cases:
        xs = torch.linspace(-1, 1, 18).view(3, 3, 2).requires_grad_()
        result = collective(x := xs[RANK].detach().requires_grad_())
        torch.testing.assert_close(result, alone(xs, RANK))
        expected = derivatives(sum((alone(xs, rank) + rank).sin().sum() for rank in range(3)), xs)
        torch.testing.assert_close(derivatives((result + RANK).sin().sum(), x), [each[RANK] for each in expected])
    with raises(NotImplementedError, "derivative of a reduction by .*MAX"):
        F.all_reduce(x, ReduceOp.MAX).sum().backward()


def check_groups():
    pair = dist.new_group([2, 1])
    assert (dist.get_rank(pair), dist.get_world_size(pair)) == [(-1, -1), (0, 2), (1, 2)][RANK]
    tensor = torch.tensor(RANK)
    with warnings.catch_warnings(record=True) as caught:
        dist.broadcast(tensor, src=2, group=pair)
    assert (tensor.item(), len(caught)) == ((2, 0) if RANK else (0, 1))
    if RANK:
        assert (dist.get_global_rank(pair, 0), dist.get_group_rank(pair, 2)) == (1, 1)
        assert dist.get_process_group_ranks(pair) == [1, 2]
        assert dist.recv(tensor, group=pair) == 2 if RANK == 1 else dist.send(tensor, 1, pair) is None
        with raises(ValueError, "Global rank 0 is not part"):
            dist.broadcast(tensor, 0, pair)
        dist.destroy_process_group(pair)
        with raises(ValueError, "destroyed"):
            dist.barrier(pair)


def check_a_wait_times_out_and_can_be_taken_up_again():
    group = dist.new_group()
    if RANK == 0:
        work = dist.barrier(group, async_op=True)
        with raises(dist.DistBackendError, "Timed out after 0.05 s: rank 0 waits in barrier"):
            work.wait(timedelta(milliseconds=50))
    dist.barrier()
    assert work.wait() if RANK == 0 else dist.barrier(group) is None


def check_bad_input_is_refused_before_anything_is_sent():
    one = torch.ones(1)
    for kind, pattern, call in [
        (TypeError, "expected a Tensor", lambda: dist.all_reduce([1])),
        (TypeError, "must be a ReduceOp", lambda: dist.all_reduce(one, "sum")),
        (RuntimeError, "non-integral", lambda: dist.all_reduce(one, ReduceOp.BAND)),
        (RuntimeError, "cannot hold a mean", lambda: dist.all_reduce(one.long(), ReduceOp.AVG)),
        (ValueError, "complex", lambda: dist.all_reduce(one * 1j, ReduceOp.MAX)),
        (ValueError, "Must specify", lambda: dist.broadcast(one)),
        (ValueError, "different dtypes", lambda: dist.all_gather([one] * 3, one.long())),
        (RuntimeError, "expected length 3, got 1", lambda: dist.all_gather([one], one)),
        (RuntimeError, "invalid tensor size", lambda: dist.all_gather_into_tensor(torch.ones(4), one)),
        (RuntimeError, "Split sizes", lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4))),
        (ValueError, "gather_list must be specified", lambda: dist.gather(one, None, RANK)),
        (ValueError, "Invalid destination", lambda: dist.send(one, RANK)),
        (ValueError, "out of range", lambda: dist.new_group([3])),
        (ValueError, "twice", dist.init_process_group),
    ]:
        with raises(kind, pattern):
            call()


def check_ranks_that_disagree_all_raise():
    own, one = torch.ones(1 + (RANK == 2)), torch.ones(1)
    for call in [
        lambda group: dist.all_reduce(own, group=group),
        lambda group: dist.all_reduce(one.int() if RANK else one, group=group),
        lambda group: dist.all_reduce(one, ReduceOp.PRODUCT if RANK else ReduceOp.SUM, group),
        lambda group: dist.broadcast(own, 0, group),
        lambda group: dist.gather(own, None if RANK else list(torch.ones(3, 1)), group=group),
        lambda group: dist.scatter(own, None if RANK else list(torch.ones(3, 1)), group=group),
        lambda group: dist.all_to_all_single(own.repeat(3), torch.ones(3), group=group),
    ]:
        with raises(dist.DistBackendError, f"The ranks disagree .* rank {RANK} is in"):
            call(dist.new_group())


def check_a_message_that_is_too_long_is_refused():
    if RANK == 1:
        dist.send(torch.ones(2), 0)
    if RANK == 0:
        with raises(dist.DistBackendError, "recv failed"):
            dist.recv(torch.ones(1), 1)


def check_overlapping_groups_launch_on_gpus_in_one_order():
    groups = [dist.new_group(ranks) for ranks in ([0, 1], [1, 2], [0, 2], [0, 1, 2], [0, 1, 2])]
    ballots = {which: group._ballots for which, group in enumerate(groups) if isinstance(group, dist.ProcessGroup)}
    arrivals, launched, works = list(ballots) * 20, [], []
    random.Random(RANK).shuffle(arrivals)
    for position, which in enumerate(arrivals):
        name = which, arrivals[:position].count(which)

        def launch(name=name):
            launched.append(name)
            return SimpleNamespace(query=lambda: True)

        ticket = Ticket(sequencer(job()), ballots[which], launch)
        works.append(groups[which]._track("a launch", ticket))
        sequencer(job()).submit(ticket, works[-1]._turn)
    for work in works:
        work.wait()
    for which in ballots:
        assert [number for group, number in launched if group == which] == list(range(20))
    dist.all_gather_object(orders := [None] * 3, launched)
    order = graphlib.TopologicalSorter()
    for earlier, later in itertools.chain(*map(itertools.pairwise, orders)):
        order.add(later, earlier)
    assert len(list(order.static_order())) == 100  # a cycle would raise


def check_the_default_group_can_be_made_again():
    old = dist.new_group()
    dist.destroy_process_group()
    assert not dist.is_initialized()
    dist.init_process_group("MPI", rank=RANK, world_size=3)
    assert (dist.get_backend(), dist.group.WORLD.size(), reduced(1)) == ("mpi", 3, 3)
    with raises(ValueError, "destroyed"):
        dist.barrier(old)


run_checks(globals())
