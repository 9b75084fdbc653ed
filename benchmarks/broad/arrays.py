"""Sorting, indexing, reductions, special functions and sampling."""

from __future__ import annotations

from functools import partial
from typing import Any

from operands import ints, n, r, spd, u

from broad.calls import Call, Row, drawn, first, grad, nn, torch


def nucleus() -> Call:
    logits = r(1, n(50257))

    def keep() -> Any:
        ranked, order = logits.sort(descending=True)
        dropped = ranked.softmax(-1).cumsum(-1) > 0.9
        return logits.masked_fill(dropped.scatter(1, order, dropped), -10000.0).softmax(-1)

    return keep


def policy() -> Call:
    logits, action = r(1, 6), ints(6, 1)

    def act() -> Any:
        for _ in range(n(20)):
            choice = torch.distributions.Categorical(logits=logits)
            result = (choice.sample() * 0, choice.log_prob(action), choice.entropy())
        return result

    return act


FAMILIES: dict[str, dict[str, Row]] = {
    "order": {
        "sort rows": lambda: first(torch.sort, r(n(256), 256)),
        "sort short rows": lambda: first(torch.sort, r(n(16384), 8)),
        "topk 2 of 8": lambda: partial(torch.topk, r(n(16384), 8), 2),
        "nucleus filter": nucleus,
        "unique": lambda: partial(torch.unique, ints(1000, n(200000)), return_inverse=True, return_counts=True),
        "unique rows": lambda: partial(torch.unique, ints(20, n(2000), 3), dim=0),
        "unique_consecutive": lambda: partial(torch.unique_consecutive, ints(2, n(300000)), return_counts=True),
        "median": lambda: r(n(300001)).median,
        "median rows": lambda: first(torch.median, r(n(512), 511), 1),
        "kthvalue": lambda: first(torch.kthvalue, r(n(300000)), 1000),
        "quantile": lambda: partial(torch.quantile, r(n(50000)), torch.tensor([0.05, 0.5, 0.95])),
        "mode": lambda: first(torch.mode, ints(10, n(2048), 32)),
        "searchsorted": lambda: partial(torch.searchsorted, r(4096).sort().values, r(n(50000))),
        "searchsorted rows": lambda: partial(torch.searchsorted, r(n(1024), 64).sort().values, r(n(1024), 128)),
        "isin": lambda: partial(torch.isin, ints(5000, n(50000)), ints(5000, 500)),
        "bincount": lambda: partial(torch.bincount, ints(1000, n(1000000))),
        "histc": lambda: partial(torch.histc, u(n(500000)), 64, 0, 1),
    },
    "index": {
        **{
            f"scatter_reduce {how}": lambda how=how: partial(
                torch.zeros(2048, 32).scatter_reduce,
                0,
                ints(2048, n(16384), 1).expand(-1, 32),
                r(n(16384), 32),
                how,
                include_self=False,
            )
            for how in ("amax", "mean")
        },
        "message passing +grad": lambda: (
            lambda i, j: grad(lambda x: torch.zeros_like(x).index_add(0, i, x[j]), r(2048, 32))
        )(*ints(2048, 2, n(16384))),
        "index_put accumulate": lambda: partial(
            torch.zeros(512, 512).index_put, tuple(ints(512, 2, n(200000))), r(n(200000)), True
        ),
        "two index tensors": lambda: partial(r(512, 512).__getitem__, tuple(ints(512, 2, n(300000)))),
        "index_select columns": lambda: partial(torch.index_select, r(n(1024), 1024), 1, ints(1024, 512)),
        "masked_scatter": lambda: partial(r(n(512), 512).masked_scatter, u(n(512), 512) > 0.5, r(n(512), 512)),
        "nonzero": lambda: (u(n(1024), 1024) > 0.9).nonzero,
        "repeat_interleave": lambda: partial(torch.repeat_interleave, r(n(16384), 8), ints(8, n(16384)), 0),
        "flip": lambda: partial(torch.flip, r(n(16), 3, 224, 224), [3]),
        "roll": lambda: partial(torch.roll, r(n(8), 56, 56, 96), (3, 3), (1, 2)),
        "tril": lambda: r(n(1024), 1024).tril,
        "stack on the last dim": lambda: partial(torch.stack, list(r(3, n(400000))), -1),
        "unbind +grad": lambda: grad(lambda x: torch.stack([each * 2 for each in x.unbind()]), r(n(128), 32, 64)),
        "image to float CHW": lambda: partial(
            lambda x: x.permute(2, 0, 1).contiguous().float() / 255, ints(256, n(720), 1280, 3, dtype="uint8")
        ),
    },
    "math": {
        "norm of 3-vectors": lambda: partial(torch.linalg.vector_norm, r(n(300000), 3), dim=1),
        "max of 4 with indices": lambda: partial(torch.max, r(n(200000), 4), 1),
        "sum of 3": lambda: partial(torch.sum, r(n(300000), 3), 1),
        "broadcast over 3": lambda: partial(torch.sub, r(n(512), 1, 3), r(512, 3)),
        "logsumexp +grad": lambda: grad(torch.logsumexp, r(n(512), 1000), 1),
        "cumprod +grad": lambda: grad(torch.cumprod, u(n(4096), 64) * 0.1 + 0.9, 1),
        "cummax": lambda: partial(torch.cummax, r(n(512), 1024), 1),
        "logcumsumexp": lambda: partial(torch.logcumsumexp, r(n(128), 1024), 1),
        "clamp +grad": lambda: grad(torch.clamp, r(n(1024), 1024), -1, 1),
        "pow 2.2": lambda: partial(torch.pow, u(n(500000)), 2.2),
        "atan2": lambda: partial(torch.atan2, r(n(500000)), r(n(500000))),
        **{
            name: lambda name=name: partial(getattr(torch, name), u(n(300000)))
            for name in ("acos", "tan", "expm1", "lgamma", "digamma", "erfinv", "i0", "nan_to_num")
        },
        "allclose": lambda: (lambda x: partial(torch.allclose, x, x.clone()))(r(n(500000))),
    },
    "random": {
        "rand": lambda: drawn(torch.rand, n(1000000)),
        "randint": lambda: drawn(torch.randint, 1000, (n(500000),)),
        "randperm": lambda: drawn(torch.randperm, n(200000)),
        "bernoulli": lambda: drawn(torch.bernoulli, u(n(500000))),
        "trunc_normal_": lambda: drawn(nn.init.trunc_normal_, torch.empty(n(512), 512), 1.0),
        "multinomial one token": lambda: partial(lambda p: torch.multinomial(p, 1) * 0, u(2, n(50257))),
        "multinomial with replacement": lambda: drawn(torch.multinomial, u(10000), n(50000), True),
        "poisson": lambda: drawn(torch.poisson, u(n(50000)) * 20),
        "Binomial": lambda: drawn(torch.distributions.Binomial(20, u(n(30000))).sample),
        "Gamma": lambda: drawn(torch.distributions.Gamma(u(n(50000)) * 4, 1.0).sample),
        "Dirichlet": lambda: drawn(torch.distributions.Dirichlet(u(n(4096), 10) + 1).sample),
        "Beta log_prob +grad": lambda: grad(
            lambda a, b, x: torch.distributions.Beta(a + 1, b + 1).log_prob(x), *(u(n(20000)) for _ in "abx")
        ),
        "Normal log_prob +grad": lambda: grad(
            lambda m, s, x: torch.distributions.Normal(m, s).log_prob(x), *(u(n(200000)) for _ in "msx")
        ),
        "MultivariateNormal log_prob": lambda: partial(
            lambda m, c: torch.distributions.MultivariateNormal(m, c).log_prob(m * 2), r(n(512), 8), spd(n(512), 8)
        ),
        "Categorical policy loop": policy,
    },
}
