"""Whole workloads, each written once over the few operations that `libraries.py` supplies for every peer."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

# A layer is a function of (o, p, x): a library's operations, its list of weights, and the input.


class Layers:
    """Makes layers, and collects their random weights."""

    def __init__(self) -> None:
        self.rng, self.weights, self.kinds = np.random.default_rng(0), [], []

    def normal(self, *shape):
        return self.rng.standard_normal(shape, "float32")

    def new(self, kind, *shape, mean=0.0, std=0.1) -> int:
        self.weights.append(self.normal(*shape) * std + mean)
        self.kinds.append(kind)
        return len(self.weights) - 1

    def linear(self, inputs, outputs, bias=True):
        w, b = self.new("matrix", outputs, inputs, std=inputs**-0.5), self.new("vector", outputs) if bias else None
        return lambda o, p, x: o.linear(x, p[w], p[b] if bias else None)

    def embedding(self, count, width):
        w = self.new("table", count, width, std=1.0)
        return lambda o, p, x: o.embedding(x, p[w])

    def layer_norm(self, width):
        w, b = self.new("vector", width, mean=1.0), self.new("vector", width)
        return lambda o, p, x: o.layer_norm(x, p[w], p[b])

    def rms_norm(self, width):
        w = self.new("vector", width, mean=1.0)

        def norm(o, p, x):
            wide = o.cast(x, o.xp.float32)
            return p[w] * o.cast(wide * o.rsqrt((wide**2).mean(-1)[..., None] + 1e-5), x.dtype)

        return norm

    def conv_norm(self, inputs, outputs, size, stride=1, groups=1):
        w = self.new("filter", outputs, inputs // groups, size, size, std=(inputs // groups * size * size) ** -0.5)
        norm = [self.new("vector", outputs, mean=mean) for mean in (0.0, 1.0, 1.0, 0.0)]
        return lambda o, p, x: o.batch_norm(o.conv(x, p[w], stride, size // 2, groups), *[p[i] for i in norm])

    def block(self, width, heads, causal):
        qkv, mix = [self.linear(width, width) for _ in "qkv"], self.linear(width, width)
        mlp = chain(self.linear(width, 4 * width), gelu, self.linear(4 * width, width))
        norms = self.layer_norm(width), self.layer_norm(width)

        def block(o, p, x):
            q, k, v = [split_heads(each(o, p, x), heads) for each in qkv]
            x = norms[0](o, p, x + mix(o, p, o.attention(q, k, v, causal).swapaxes(1, 2).reshape(x.shape)))
            return norms[1](o, p, x + mlp(o, p, x))

        return block


def chain(*layers):
    def run(o, p, x):
        for layer in layers:
            x = layer(o, p, x)
        return x

    return run


def residual(layer, *shortcut):
    return lambda o, p, x: layer(o, p, x) + chain(*shortcut)(o, p, x)


def split_heads(x, heads):
    return x.reshape(x.shape[0], x.shape[1], heads, -1).swapaxes(1, 2)


def activation(name):
    return lambda o, p, x: getattr(o.nn, name)(x)


def gelu(o, p, x):
    return o.gelu(x)


relu, relu6, tanh = map(activation, ("relu", "relu6", "tanh"))


class Workload(NamedTuple):
    function: Callable[..., Any]  # of (o, p, *inputs); the loss, if it trains
    inputs: list[np.ndarray]
    trains: bool = False
    dtype: str = "float32"


def elementwise(make: Layers) -> Workload:
    def function(o, p, a, b):
        return o.nn.tanh((a - b) * (a + b) / 3 + 1) * o.nn.sigmoid(a) + o.nn.relu(b) * 0.5

    return Workload(function, [make.normal(1 << 21), make.normal(1 << 21)])


def tiny_mlp(make: Layers) -> Workload:
    net = chain(make.linear(8, 32), relu, make.linear(32, 32), relu, make.linear(32, 10))
    inputs = [make.normal(16, 8), make.rng.integers(10, size=16)]
    return Workload(lambda o, p, x, y: o.cross_entropy(net(o, p, x), y), inputs, trains=True)


def transformer(make: Layers) -> Workload:
    net = chain(make.embedding(512, 128), *[make.block(128, 4, True) for _ in range(2)], make.linear(128, 512))
    inputs = [make.rng.integers(512, size=(8, 128)), make.rng.integers(512, size=1024)]
    return Workload(lambda o, p, x, y: o.cross_entropy(net(o, p, x).reshape(-1, 512), y), inputs, trains=True)


def llama(make: Layers, dtype: str, depth: int = 8, past: int = 255) -> Workload:
    """One token after `past` cached ones, at SmolLM2-135M's sizes; that has 30 layers."""
    sizes = [(576, 576), (576, 192), (576, 192), (576, 576), (576, 1536), (576, 1536), (1536, 576)]
    blocks = [[make.rms_norm(576), make.rms_norm(576), *[make.linear(*s, False) for s in sizes]] for _ in range(depth)]
    head = chain(make.rms_norm(576), make.linear(576, 49152, False))

    def function(o, p, x, cos, sin, *cache):
        def rotated(x):
            return x * cos + o.xp.concatenate([-x[..., 32:], x[..., :32]], -1) * sin

        for i, (before, between, query, key, value, mix, gate, up, down) in enumerate(blocks):
            h = before(o, p, x)
            q = rotated(split_heads(query(o, p, h), 9))
            k = o.xp.concatenate([cache[2 * i], rotated(split_heads(key(o, p, h), 3))], 2)
            v = o.xp.concatenate([cache[2 * i + 1], split_heads(value(o, p, h), 3)], 2)
            x = x + mix(o, p, o.attention(q, k, v, False).swapaxes(1, 2).reshape(x.shape))
            h = between(o, p, x)
            x = x + down(o, p, o.nn.silu(gate(o, p, h)) * up(o, p, h))
        return head(o, p, x)

    angles, cache = make.normal(64), [make.normal(1, 3, past, 64) for _ in range(2 * depth)]
    return Workload(function, [make.normal(1, 1, 576), np.cos(angles), np.sin(angles), *cache], dtype=dtype)


def minilm(make: Layers) -> Workload:
    net = chain(make.embedding(30522, 384), make.layer_norm(384), *[make.block(384, 12, False) for _ in range(6)])
    return Workload(lambda o, p, x: net(o, p, x).mean(1), [make.rng.integers(30522, size=(1, 128))])


def resnet18(make: Layers) -> Workload:
    layers, inputs = [make.conv_norm(3, 64, 7, 2), relu, lambda o, p, x: o.max_pool(x)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // inputs
        body = chain(make.conv_norm(inputs, width, 3, stride), relu, make.conv_norm(width, width, 3))
        layers += residual(body, make.conv_norm(inputs, width, 1, 2) if stride > 1 else chain()), relu
        inputs = width
    net = chain(*layers, lambda o, p, x: o.global_pool(x), make.linear(512, 1000))
    return Workload(net, [make.normal(1, 3, 224, 224)])


def mobilenet(make: Layers) -> Workload:
    layers, inputs = [make.conv_norm(3, 32, 3, 2), relu6], 32
    stages = (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)
    for growth, width, count, stride in stages:
        for i in range(count):
            wide = inputs * growth
            expand = [make.conv_norm(inputs, wide, 1), relu6] if growth > 1 else []
            depthwise = make.conv_norm(wide, wide, 3, 1 if i else stride, wide)
            body = chain(*expand, depthwise, relu6, make.conv_norm(wide, width, 1))
            layers.append(residual(body) if i else body)
            inputs = width
    net = chain(*layers, make.conv_norm(320, 1280, 1), relu6, lambda o, p, x: o.global_pool(x), make.linear(1280, 1000))
    return Workload(net, [make.normal(1, 3, 224, 224)])


def pinn(make: Layers) -> Workload:
    """The residual of Burgers' equation, which takes second derivatives of the network."""
    net = chain(make.linear(2, 64), tanh, make.linear(64, 64), tanh, make.linear(64, 64), tanh, make.linear(64, 1))

    def loss(o, p, points):
        u, slope, curvature = o.derivatives(lambda x: net(o, p, x)[:, 0], points)
        return ((slope[:, 1] + u * slope[:, 0] - 0.01 * curvature[:, 0]) ** 2).mean()

    return Workload(loss, [make.normal(2048, 2)], trains=True)


ROWS = {
    "elementwise chain": elementwise,
    "train tiny MLP": tiny_mlp,
    "train transformer": transformer,
    "train PINN": pinn,
    "decode Llama float32": partial(llama, dtype="float32"),
    "decode Llama bfloat16": partial(llama, dtype="bfloat16"),
    "infer MiniLM": minilm,
    "infer ResNet-18": resnet18,
    "infer MobileNetV2": mobilenet,
}
