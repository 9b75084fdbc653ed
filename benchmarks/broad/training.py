"""Optimisers, and the transforms of `func`."""

from __future__ import annotations

from functools import partial
from typing import Any

from operands import ints, n, r

from broad.calls import Call, F, Row, infer, nn, torch
from broad.networks import mlp


def parameters(size: int = 256, count: int = 8, dtype: str = "float32") -> list[Any]:
    shapes = [(n(size), size), (size,)] * count
    made = [nn.Parameter(r(*shape, dtype=dtype)) for shape in shapes]
    for each in made:
        each.grad = r(*each.shape, dtype=dtype)
    return made


def stepping(kind: str, made: list[Any] | None = None, **options: Any) -> Call:
    made = made or parameters()
    optimizer, start = getattr(torch.optim, kind)(made, **options), made[0].detach().clone()
    optimizer.step()
    return lambda: (optimizer.step(), made[0].detach()[:4] - start[:4])


def lbfgs() -> Call:
    x, y = r(n(512), 64), r(n(512))

    def fit() -> Any:
        w = torch.zeros(64, requires_grad=True)
        optimizer = torch.optim.LBFGS([w], max_iter=8, line_search_fn="strong_wolfe")

        def closure() -> Any:
            optimizer.zero_grad()
            loss = (x @ w - y).square().mean()
            loss.backward()
            return loss

        optimizer.step(closure)
        return w

    return fit


def moving_average() -> Call:
    pairs = list(zip(parameters(), parameters(), strict=True))
    return infer(lambda: [average.mul_(0.99).add_(each, alpha=0.01) for average, each in pairs])


def per_sample_gradients() -> Call:
    net = mlp(32, 64, 10)
    weights = {name: each.detach() for name, each in net.named_parameters()}

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return F.cross_entropy(torch.func.functional_call(net, weights, x[None]), y[None])

    return partial(torch.func.vmap(torch.func.grad(loss), (None, 0, 0)), weights, r(n(128), 32), ints(10, n(128)))


def ensemble() -> Call:
    nets = [mlp(32, 64, 10) for _ in range(n(32))]

    def run(weights: Any, x: Any) -> Any:
        return torch.func.functional_call(nets[0], weights, x)

    return infer(torch.func.vmap(run, (0, None)), torch.func.stack_module_state(nets)[0], r(64, 32))


def gradient_penalty(net: Any, x: Any) -> Call:
    def call() -> Any:
        (slope,) = torch.autograd.grad(net(x.requires_grad_()).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), net[0].weight)

    return call


OPTIMISERS = "Adam Adamax NAdam RAdam RMSprop Adagrad Adadelta ASGD Rprop".split()


FAMILIES: dict[str, dict[str, Row]] = {
    "optim": {
        **{name: lambda name=name: stepping(name) for name in OPTIMISERS},
        "SGD nesterov": lambda: stepping("SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.0001),
        "Adam amsgrad": lambda: stepping("Adam", amsgrad=True),
        "AdamW fused": lambda: stepping("AdamW", fused=True),
        "AdamW 200 small tensors": lambda: stepping("AdamW", parameters(16, 100)),
        "Muon": lambda: stepping("Muon", parameters(128, 4, "bfloat16")[::2], lr=1.0),
        "LBFGS": lbfgs,
        "clip_grad_norm": lambda: partial(nn.utils.clip_grad_norm_, parameters(128, 50), 1.0),
        "moving average": moving_average,
    },
    "func": {
        "vmap dot": lambda: partial(torch.func.vmap(torch.dot), r(n(4096), 128), r(n(4096), 128)),
        "vmap MLP": lambda: infer(torch.func.vmap(mlp(32, 128, 10)), r(n(1024), 32)),
        "per-sample gradients": per_sample_gradients,
        "ensemble": ensemble,
        "jacrev": lambda: partial(torch.func.jacrev(mlp(64, 128, n(128))), r(64)),
        "jacfwd": lambda: partial(torch.func.jacfwd(mlp(n(64), 128, 128)), r(n(64))),
        "vmap jacrev": lambda: partial(torch.func.vmap(torch.func.jacrev(mlp(3, 64, 3))), r(n(512), 3)),
        "hessian": lambda: partial(torch.func.hessian(mlp(n(64), 128, 1)), r(n(64))),
        "jvp": lambda: partial(torch.func.jvp, mlp(128, 256, 128), (r(n(512), 128),), (r(n(512), 128),)),
        "gradient penalty MLP": lambda: gradient_penalty(mlp(128, 256, 256, 1), r(n(128), 128)),
        "gradient penalty conv": lambda: gradient_penalty(
            nn.Sequential(nn.Conv2d(3, 32, 4, 2, 1), nn.LeakyReLU(), nn.Conv2d(32, 64, 4, 2, 1)), r(n(8), 3, 32, 32)
        ),
    },
}
