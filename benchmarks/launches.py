"""Counts what training asks of a GPU, without one: launches, matrix products by dtype, memory, and waits.

The CUDA backend plans and launches as it would, on the emulator's stand-in for CuPy. But nothing is compiled, run or
really allocated, so models of any size take seconds. It says nothing of how long a launch takes.
"""

from __future__ import annotations

import argparse
import gc
import itertools
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

EMULATOR = Path(__file__).parents[1] / "tests" / "cuda" / "emulator"
WARM_UP = 2  # steps, in which an optimiser makes its state. Small ops take longer than that to be fused.

Step = Callable[[], object]


class Cost(NamedTuple):
    """That of one step."""

    kernels: dict[str, int]
    """By template."""
    products: dict[str, int]
    """By the dtype of their factors."""
    uploads: int
    downloads: int
    waits: int
    peak_bytes: int

    @property
    def launches(self) -> int:
        """All that goes to the stream."""
        return sum(self.kernels.values()) + sum(self.products.values()) + self.uploads


class IdleGpu:
    """Takes the place of the emulator's GPU, and only counts."""

    def __init__(self, memory: int) -> None:
        sys.path.insert(0, str(EMULATOR))
        from cupy.cuda import _machine

        from rushlight_cuda._cupy.blas import Blas
        from rushlight_cuda._cupy.driver import Driver
        from rushlight_cuda._gpu import Gpu

        self.kernels, self.products, self.transfers = Counter[str](), Counter[str](), Counter[str]()
        self._seen, addresses = _machine.counts, itertools.count(2**36, 2**36)
        _machine.CAPACITY = memory
        Gpu._load = lambda _, variant: variant.template
        Driver.allocate = lambda _, size: SimpleNamespace(ptr=next(addresses))
        Driver.launch = lambda _, template, *__: self.kernels.update([template])
        Driver.start_upload = lambda *_: self.transfers.update(["up"])
        Driver.download = lambda *_: self.transfers.update(["down"])
        Blas.gemm = lambda _, plan, **__: lambda *_: self.products.update([plan.dtype.name])

    def cost(self, step: Step) -> Cost:
        """That of a step in the middle of a run."""
        for _ in range(WARM_UP):
            step()
        gc.collect()
        for counter in self.kernels, self.products, self.transfers:
            counter.clear()
        torch.cuda.reset_peak_memory_stats()
        waits = self._seen.waits
        step()
        transfers = self.transfers["up"], self.transfers["down"], self._seen.waits - waits
        return Cost(dict(self.kernels), dict(self.products), *transfers, torch.cuda.max_memory_allocated())


def forward_and_backward(function: Callable[..., torch.Tensor], *inputs: torch.Tensor, weights: Any = ()) -> Step:
    """A step that finds the gradients of the inputs and the weights."""
    leaves = [*(each.requires_grad_() for each in inputs), *weights]
    grad = torch.ones_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), leaves, grad)


def convolution(dtype: torch.dtype) -> Step:
    """One 3x3 convolution, 256x64x56x56"""
    layer = nn.Conv2d(64, 64, 3, padding=1, dtype=dtype)
    return forward_and_backward(layer, torch.randn(256, 64, 56, 56, dtype=dtype), weights=layer.parameters())


def attention(dtype: torch.dtype) -> Step:
    """Causal attention, 12x12x1024x64"""
    inputs = [torch.randn(12, 12, 1024, 64, dtype=dtype) for _ in "qkv"]
    return forward_and_backward(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *inputs)


def lstm(dtype: torch.dtype) -> Step:
    """A two-layer LSTM, 100 steps"""
    layers = nn.LSTM(512, 512, 2, dtype=dtype)
    sequence = torch.randn(100, 64, 512, dtype=dtype)
    return forward_and_backward(lambda x: layers(x)[0], sequence, weights=layers.parameters())


class Block(nn.Module):
    """A layer of GPT-2."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.join = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Of [batch, time, width]."""
        qkv = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in self.project(x).chunk(3, -1))
        x = x + self.join(F.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt2(dtype: torch.dtype) -> Step:
    """GPT-2 small, a whole step on 12x1024 tokens"""
    words, places = nn.Embedding(50257, 768), nn.Embedding(1024, 768)
    body = nn.Sequential(*(Block(768, 12) for _ in range(12)), nn.LayerNorm(768))
    weights = list(nn.ModuleList([words, places, body]).parameters())
    optimizer = torch.optim.AdamW(weights)
    tokens, targets = torch.randint(50257, (2, 12, 1024))

    def step() -> None:
        with torch.autocast("cuda", dtype, enabled=dtype is not torch.float32):
            hidden = body(words(tokens) + places(torch.arange(1024, device="cuda")))
            loss = F.cross_entropy(F.linear(hidden, words.weight).flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


WORKLOADS = convolution, attention, gpt2, lstm


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, default=80, help="the GPU's, in GiB (default: 80)")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"], help="GPT-2 takes a half by autocast")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each row, with each template")
    options = parser.parse_args()
    gpu = IdleGpu(options.memory * 2**30)
    if not options.json:
        print("| Forward and backward | Dtype | Launches | Of them, GEMMs | Peak GiB | Downloads | Waits |")
        print("|---|---|--:|---|--:|--:|--:|")
    for workload, dtype in itertools.product(WORKLOADS, options.dtypes):
        with torch.device("cuda"):
            step = workload(getattr(torch, dtype))
        cost = gpu.cost(step)
        if options.json:
            print(json.dumps({"name": workload.__name__, "dtype": dtype, "launches": cost.launches, **cost._asdict()}))
        else:
            products = ", ".join(f"{count} {name}" for name, count in cost.products.items())
            figures = f"{cost.launches:,}", products, f"{cost.peak_bytes / 2**30:.1f}", cost.downloads, cost.waits
            print("|", " | ".join(map(str, [workload.__doc__, dtype, *figures])), "|")


if __name__ == "__main__":
    main()
