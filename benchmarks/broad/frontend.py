"""Work in which Python takes longer than the kernels: small calls, modules, checkpoints and loaders."""

from __future__ import annotations

import copy
import importlib
import io
from functools import partial
from typing import Any

import numpy as np
import operands
from operands import ints, n, r, spd

from broad.calls import Call, Row, grad, infer, nn, repeat, torch
from broad.networks import encoder, mlp


def scalar_chain() -> Call:
    def chain(x: Any) -> Any:
        for _ in range(n(100)):
            x = x * 0.99 + x.sin() * 0.01
        return x

    return grad(chain, r(8))


def custom_function() -> Call:
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1.01)
        backward = staticmethod(lambda ctx, g: g * 1.01)

    def chain(x: Any) -> Any:
        for _ in range(n(100)):
            x = Double.apply(x)
        return x

    return grad(chain, r(8))


def checkpointed() -> Call:
    net, checkpoint = mlp(*[128] * 8), importlib.import_module(f"{torch.__name__}.utils.checkpoint").checkpoint
    return grad(lambda x: checkpoint(net, x, use_reentrant=False), r(n(64), 128))


def saved(value: Any) -> io.BytesIO:
    torch.save(value, (file := io.BytesIO()))
    return file


def loading(value: Any) -> Call:
    data = saved(value).getvalue()
    return lambda: torch.load(io.BytesIO(data))


def epoch(dataset: Any, batch: int) -> Call:
    loader = torch.utils.data.DataLoader(dataset, batch)
    return lambda: list(loader)[-1]


def element_writes() -> Call:
    x = torch.zeros(n(32), 32)

    def fill() -> Any:
        for i in range(n(32)):
            for j in range(32):
                x[i, j] = i + j
        return x

    return fill


FAMILIES: dict[str, dict[str, Row]] = {
    "python": {
        "tensor(list)": lambda: partial(torch.tensor, operands.rng.random(n(50000)).tolist()),
        "tensor(nested list)": lambda: partial(torch.tensor, operands.rng.integers(30000, size=(n(256), 128)).tolist()),
        "tensor(short list) loop": lambda: repeat(500, torch.tensor, [1.0, 2.0, 3.0, 4.0]),
        "tensor(list of tensors)": lambda: partial(torch.tensor, list(r(n(2000)))),
        "from_numpy loop": lambda: repeat(1000, torch.from_numpy, np.ones(8, "float32")),
        "numpy() loop": lambda: repeat(1000, r(8).numpy),
        "tolist": lambda: partial(lambda x: x.tolist()[-1], r(n(1000), 100)),
        "item loop": lambda: repeat(5000, r(1).item),
        "if tensor loop": lambda: (lambda x: repeat(1000, lambda: bool(x > 0)))(r(1)),
        "iterate rows": lambda: partial(lambda x: list(x)[-1], r(n(3000), 8)),
        "element writes": element_writes,
        "small fancy index loop": lambda: repeat(300, r(100, 8).__getitem__, (ints(100, 16), ints(8, 16))),
        "small arange loop": lambda: repeat(1000, torch.arange, 32),
        "small randn loop": lambda: lambda: [torch.randn(16) for _ in range(n(1000))][-1] * 0,
        "small einsum loop": lambda: repeat(200, torch.einsum, "ij,jk->ik", r(8, 8), r(8, 8)),
        "small solve loop": lambda: repeat(100, torch.linalg.solve, spd(6), r(6)),
        "stack 2000 small": lambda: partial(torch.stack, [r(16) for _ in range(n(2000))]),
        "repr": lambda: partial(lambda x: len(repr(x)), r(20, 20)),
        "scalar chain +grad": scalar_chain,
        "custom Function +grad": custom_function,
    },
    "module": {
        "call 1000 Identity": lambda: infer(nn.Sequential(*[nn.Identity() for _ in range(n(1000))]), r(4)),
        "policy net loop": lambda: repeat(100, infer(mlp(8, 64, 64, 4), r(1, 8))),
        "construct": lambda: lambda: len(mlp(*[64] * n(40))),
        "deepcopy": lambda: partial(lambda net: next(copy.deepcopy(net).parameters()), encoder()),
        "state_dict": lambda: encoder(layers=n(24)).state_dict,
        "load_state_dict": lambda: (lambda net: partial(net.load_state_dict, copy.deepcopy(net.state_dict())))(
            encoder(layers=n(12))
        ),
        "save": lambda: partial(lambda state: bool(saved(state)), encoder(128, n(6)).state_dict()),
        "load": lambda: loading(encoder(128, n(6)).state_dict()),
        "checkpoint +grad": checkpointed,
        "DataLoader of tensors": lambda: epoch(torch.utils.data.TensorDataset(r(n(1024), 32), ints(10, n(1024))), 64),
        "DataLoader of arrays": lambda: epoch(
            [{"x": operands.rng.random(32, "float32"), "y": i} for i in range(n(1024))], 64
        ),
        "DataLoader of images": lambda: epoch([(r(3, 64, 64), i) for i in range(n(256))], 32),
    },
}
