"""One step of a workload in each library, set up as that is fastest."""

from __future__ import annotations

import importlib
import io
import math
import os
from functools import partial

import numpy as np

from peers.workloads import Layers, Workload

RATE = 1e-3


def functional_derivatives(grad, function, x):
    """The values, their gradient, and the gradient of that gradient's first column."""

    def total(x):
        u = function(x)
        return u.sum(), u

    def total_slope(x):
        slope, u = grad(total, has_aux=True)(x)
        return slope[:, 0].sum(), (u, slope)

    curvature, (u, slope) = grad(total_slope, has_aux=True)(x)
    return u, slope, curvature


class TorchOps:
    def __init__(self, torch, compiled: bool = False) -> None:
        self.xp, self.nn, self.compiled = torch, torch.nn.functional, compiled
        self.linear, self.embedding, self.gelu = self.nn.linear, self.nn.embedding, self.nn.gelu
        self.batch_norm, self.cross_entropy, self.rsqrt = self.nn.batch_norm, self.nn.cross_entropy, torch.rsqrt

    def cast(self, x, dtype):
        return x.to(dtype)

    def layer_norm(self, x, w, b):
        return self.nn.layer_norm(x, w.shape, w, b)

    def conv(self, x, w, stride, padding, groups):
        return self.nn.conv2d(x, w, None, stride, padding, 1, groups)

    def max_pool(self, x):
        return self.nn.max_pool2d(x, 3, 2, 1)

    def global_pool(self, x):
        return self.nn.adaptive_avg_pool2d(x, 1).flatten(1)

    def attention(self, q, k, v, causal):
        return self.nn.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])

    def derivatives(self, function, x):
        if self.compiled:  # which cannot differentiate twice through autograd.grad
            return functional_derivatives(self.xp.func.grad, function, x)
        u = function(x := x.detach().requires_grad_())
        (slope,) = self.xp.autograd.grad(u.sum(), x, create_graph=True)
        return u, slope, self.xp.autograd.grad(slope[:, 0].sum(), x, create_graph=True)[0]


class OnnxOps(TorchOps):
    def attention(self, q, k, v, causal):
        """The exporter lacks `enable_gqa`, so the heads of a group become further queries."""
        grouped = q.reshape(k.shape[0], k.shape[1], -1, k.shape[3])
        return self.nn.scaled_dot_product_attention(grouped, k, v, is_causal=causal).reshape(q.shape)


class JaxOps:
    """In JAX's own layouts: images are NHWC, filters HWIO, and matrices inputs by outputs."""

    def __init__(self, jax) -> None:
        self.xp, self.nn, self.lax, self.rsqrt = jax.numpy, jax.nn, jax.lax, jax.lax.rsqrt
        self.gelu, self.derivatives = partial(jax.nn.gelu, approximate=False), partial(functional_derivatives, jax.grad)

    def cast(self, x, dtype):
        return x.astype(dtype)

    def linear(self, x, w, b):
        return x @ w if b is None else x @ w + b

    def embedding(self, x, w):
        return w[x]

    def layer_norm(self, x, w, b):
        return self.nn.standardize(x, epsilon=1e-5) * w + b

    def batch_norm(self, x, mean, variance, w, b):
        return (x - mean) * (self.rsqrt(variance + 1e-5) * w) + b

    def conv(self, x, w, stride, padding, groups):
        layouts = {"dimension_numbers": ("NHWC", "HWIO", "NHWC"), "feature_group_count": groups}
        return self.lax.conv_general_dilated(x, w, (stride, stride), [(padding, padding)] * 2, **layouts)

    def max_pool(self, x):
        return self.lax.reduce_window(
            x, -math.inf, self.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
        )

    def global_pool(self, x):
        return x.mean((1, 2))

    def attention(self, q, k, v, causal):
        scores = q.reshape(*k.shape[:2], -1, k.shape[3]) @ k.swapaxes(2, 3) * q.shape[3] ** -0.5
        if causal:
            scores = self.xp.where(self.xp.tri(q.shape[2], dtype=bool), scores, -math.inf)
        return (self.nn.softmax(scores) @ v).reshape(q.shape)

    def cross_entropy(self, logits, labels):
        return -self.xp.take_along_axis(self.nn.log_softmax(logits), labels[:, None], 1).mean()


def torch_module(ops: TorchOps, make: Layers, work: Workload):
    torch = ops.xp

    def place(values):
        return torch.tensor(values, dtype=getattr(torch, work.dtype) if values.dtype.kind == "f" else None)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = [torch.nn.Parameter(place(each), work.trains) for each in make.weights]
            for i, each in enumerate(self.weights):
                self.register_parameter(f"weight{i}", each)

        def forward(self, *inputs):
            return work.function(ops, self.weights, *inputs)

    return Model().train(work.trains), tuple(map(place, work.inputs))


def torch_step(peer: str, make: Layers, work: Workload, threads: int):
    name, _, form = peer.partition(".")
    compiled = form == "compile"
    os.environ["TORCHINDUCTOR_FREEZING"] = str(int(not work.trains))
    torch = importlib.import_module(name)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(work.trains)
    model, inputs = torch_module(TorchOps(torch, compiled), make, work)
    run = torch.compile(model) if compiled else model
    finish = torch.capture if form == "capture" else lambda function: function
    if not work.trains:
        return partial(finish(run), *inputs)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True if compiled else None)

    def step(*inputs):
        optimizer.zero_grad()
        loss = run(*inputs)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return partial(finish(step), *inputs)


def jax_step(make: Layers, work: Workload):
    jax = importlib.import_module("jax")
    ops, axes = JaxOps(jax), {"matrix": (1, 0), "filter": (2, 3, 1, 0)}

    def place(values):
        return jax.numpy.asarray(values, work.dtype if values.dtype.kind == "f" else "int32")

    weights = [
        place(w.transpose(axes[kind]) if kind in axes else w) for w, kind in zip(make.weights, make.kinds, strict=True)
    ]
    inputs = [place(x.transpose(0, 2, 3, 1) if "filter" in make.kinds else x) for x in work.inputs]
    function = partial(work.function, ops)
    if not work.trains:
        run = jax.jit(function)
        return lambda: run(weights, *inputs).block_until_ready()

    @partial(jax.jit, donate_argnums=0)
    def adamw(state, *inputs):
        weights, means, squares, count = state
        loss, grads = jax.value_and_grad(function)(weights, *inputs)
        means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
        squares = [0.999 * s + 0.001 * g * g for s, g in zip(squares, grads, strict=True)]
        moves = [
            m / (1 - 0.9**count) / ((s / (1 - 0.999**count)) ** 0.5 + 1e-8) for m, s in zip(means, squares, strict=True)
        ]
        return (
            [w - RATE * (0.01 * w + move) for w, move in zip(weights, moves, strict=True)],
            means,
            squares,
            count + 1,
        ), loss

    state = weights, *([place(np.zeros(w.shape)) for w in weights] for _ in "ms"), place(np.ones(()))

    def step():
        nonlocal state
        state, loss = adamw(state, *inputs)
        return loss.block_until_ready()

    return step


def onnx_step(make: Layers, work: Workload, threads: int):
    torch, runtime = map(importlib.import_module, ("torch", "onnxruntime"))
    feed, file, session = {f"input{i}": x for i, x in enumerate(work.inputs)}, io.BytesIO(), None
    torch.onnx.export(*torch_module(OnnxOps(torch), make, work), file, input_names=list(feed), dynamo=False)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads

    def step():
        nonlocal session
        session = session or runtime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
        return session.run(None, feed)[0]

    return step
