"""What DistributedDataParallel leaves in `.grad`, on two ranks."""

import copy
import os
import pickle

import torch
import torch.distributed as dist
from checking import raises, run_checks
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

RANK = int(os.environ["RANK"])


class Scales(nn.Module):
    """The gradient of each chosen weight is the input: with `X`, 1 and 3 on the two ranks, and 2 in the mean."""

    def __init__(self, count=3, **options):
        super().__init__()
        self.weights = nn.ParameterList(torch.ones(1, **options) for _ in range(count))

    def forward(self, x, chosen=(0, 1, 2)):
        return {"terms": [self.weights[each] * x for each in chosen]}


X = 1.0 + 2 * RANK


def total(output):
    return sum(output["terms"]).sum()


def grads(model):
    return [None if each.grad is None else each.grad.item() for each in model.parameters()]


def check_a_trainer_may_run_backward_inside_the_forward_pass():
    class Stepping(Scales):
        def forward(self, x):
            model.reducer._rebuild_buckets()
            model.reducer.prepare_for_backward([])
            total(super().forward(x)).backward()

    model = DDP(Stepping())
    model(X)
    assert grads(model) == [2, 2, 2]
    assert model._get_ddp_logging_data()["world_size"] == 2


def check_a_model_is_copied_without_wrapping():
    model = nn.ParameterList(torch.tensor(X) for _ in range(2))
    dist.utils._sync_module_states(model, dist.group.WORLD, 1 << 20, src=1, params_and_buffers_to_ignore={"1"})
    assert [each.item() for each in model] == [3, X]


def check_dtypes_devices_and_bucket_sizes():
    for options in {}, {"dtype": torch.float64}, {"dtype": torch.bfloat16}, {"device": "example"}:
        for megabytes in None, 0:
            model = DDP(Scales(**options), bucket_cap_mb=megabytes)
            total(model(X)).backward()
            assert grads(model) == [2, 2, 2]
    model = DDP(Scales(dtype=torch.float16))
    total(model(60000.0)).backward()
    assert grads(model) == [60000] * 3


def check_inputs_move_to_the_device():
    model = DDP(nn.Linear(1, 1, device="example"), device_ids=[0])
    model(input=torch.tensor([X])).backward()
    assert grads(model) == [2, 1]


def check_state_comes_from_the_first_rank():
    for options, at_start, in_forward in [
        ({}, 0, 0),
        ({"broadcast_buffers": False}, RANK, 11 * RANK),
        ({"forward_sync_buffers": False}, 0, 10 * RANK),
        ({"init_sync": False}, RANK, 0),
    ]:
        layer = nn.BatchNorm1d(1).eval()
        layer.running_mean += RANK
        layer.num_batches_tracked += RANK
        layer.bias.data += RANK
        model = DDP(layer, **options)
        assert layer.running_mean.item() == layer.num_batches_tracked.item() == at_start
        assert layer.bias.item() == (RANK if "init_sync" in options else 0)
        layer.running_mean += 10 * RANK
        model(torch.ones(2, 1))
        assert layer.running_mean.item() == in_forward


def check_two_forward_passes_through_batch_norm():
    model = DDP(nn.BatchNorm1d(1))
    (model(torch.rand(4, 1)).sum() * X + model(torch.rand(4, 1)).sum()).backward()
    assert model.module.bias.grad.item() == 12


def check_no_sync():
    model = DDP(Scales())
    with model.no_sync():
        total(model(X)).backward()
    assert grads(model) == [X] * 3
    kept = model.module.weights[0].grad
    total(model(X, [0, 1])).backward()
    assert grads(model) == [4, 4, 2]
    assert model.module.weights[0].grad is kept


def check_unused_parameters():
    model = DDP(Scales(), bucket_cap_mb=0)
    total(model(X, [RANK])).backward()
    assert grads(model) == [0.5, 1.5, None]
    model.zero_grad()
    bypass = torch.ones(1, requires_grad=True)
    model.module.forward = lambda x: x * (model.module.weights[2] if RANK else 1)
    model(bypass).backward()
    assert grads(model) == [None, None, 0.5]


def check_every_pass_through_one_output_is_averaged():
    model = DDP(Scales())
    for term in model(X)["terms"]:
        term.backward()
    assert grads(model) == [2, 2, 2]


def check_chosen_inputs_and_autograd_grad():
    model = DDP(Scales())
    weight, loss = model.module.weights[1], total(model(X))
    if RANK:
        assert torch.autograd.grad(loss, weight, retain_graph=True)[0].item() == X
    loss.backward(inputs=[weight])
    assert grads(model) == [None, 2, None]


def check_the_inner_module_stays_local():
    model = DDP(inner := Scales())
    total(model(X)).backward()
    if RANK:
        total(inner(X)).backward()
        with torch.no_grad():
            model(X)
    assert grads(model) == [2 + RANK * X] * 3
    del model
    assert not any(each._post_accumulate_hooks for each in inner.parameters())


def check_a_parameter_that_nested_passes_reach_again():
    class Recomputed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            with torch.enable_grad():
                total(model.module(X)).backward()
            return grad

    model = DDP(Scales(), bucket_cap_mb=0)
    x = torch.ones(1, requires_grad=True)
    total(model(Recomputed.apply(x) if RANK else x)).backward()
    assert grads(model) == [2.5] * 3


def check_two_models_whose_buckets_start_in_different_orders():
    first, second = DDP(Scales()), DDP(Scales())
    (total(first(X)) + total(second(10 * X, [0, 1] if RANK else [0, 1, 2]))).backward()
    assert (grads(first), grads(second)) == ([2, 2, 2], [20, 20, 5])


def check_buckets_leave_while_backward_runs():
    model = DDP(nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)), bucket_cap_mb=0)
    started = []
    model.module[0].weight.register_hook(lambda _: started.append(len(model._reducer._started)))
    model(torch.ones(1)).backward()
    assert started[0] >= 2


def check_freezing_thawing_and_converting():
    inner = Scales()
    inner.weights[0].requires_grad_(False)
    model = DDP(inner)
    for frozen, dtype in (0, torch.float32), (1, torch.float32), (2, torch.float64):
        model.to(dtype).requires_grad_().zero_grad()
        inner.weights[frozen].requires_grad_(False)
        total(model(X)).backward()
        assert grads(model) == [None if each == frozen else 2 for each in range(3)]


def check_copies():
    model = DDP(Scales())
    total(model(X)).backward()
    if RANK:
        copy.deepcopy(model)
    twin = pickle.loads(pickle.dumps(model))
    total(twin(2 * X)).backward()
    assert (grads(model), grads(twin)) == ([2] * 3, [4] * 3)
    assert list(twin.state_dict()) == [f"module.weights.{each}" for each in range(3)]


def check_a_failed_pass_is_not_built_upon():
    model = DDP(Scales(), bucket_cap_mb=0)
    with model.module.weights[0].register_hook(lambda _: 1 / 0), raises(ZeroDivisionError, "division"):
        total(model(X)).backward()
    with raises(RuntimeError, "Expected to have finished reduction"):
        total(model(X)).backward()


def check_models_that_differ_are_refused():
    for model, difference in [
        (Scales(2 + RANK), "rank 1 has 'weights.2' .* where rank 0 has nothing more"),
        (nn.Linear(2 + RANK, 3 - RANK, bias=False), r"\[2, 3\].*\[3, 2\]"),
        (Scales(dtype=[torch.float32, torch.float64][RANK]), "float64.*float32"),
        (nn.ParameterDict([(name, torch.ones(1)) for name in ["ab", "ba"][RANK]]), "'b'.*'a'"),
    ]:
        with raises(RuntimeError, f"DDP expects same model across all ranks.*{difference}"):
            DDP(model)
    with raises(RuntimeError, "not needed"):
        DDP(nn.ReLU())
    with raises(RuntimeError, "uninitialized"):
        DDP(nn.LazyLinear(1))
    with raises(ValueError, "device_ids"):
        DDP(Scales(), device_ids=[RANK])


def check_a_group_of_one():
    alone = [dist.new_group([rank]) for rank in range(2)][RANK]
    model = DDP(Scales(), process_group=alone)
    total(model(X)).backward()
    assert grads(model) == [X] * 3


run_checks(globals())
