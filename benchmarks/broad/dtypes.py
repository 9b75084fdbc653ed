"""Work in other types than float32."""

from __future__ import annotations

from functools import partial

from operands import ints, n, r, u

from broad.calls import Call, F, Row, grad, infer, nn, torch
from broad.networks import mlp
from broad.sequences import attention


def autocast_step() -> Call:
    net = mlp(512, 512, 512, activation="GELU")
    return grad(torch.autocast("cpu", torch.bfloat16)(net.forward), r(n(128), 512))


FAMILIES: dict[str, dict[str, Row]] = {
    "dtype": {
        **{
            f"{dtype} linear batch {batch}": lambda dtype=dtype, batch=batch, rows=rows: infer(
                F.linear, r(batch, 2048, dtype=dtype), r(n(rows), 2048, dtype=dtype)
            )
            for dtype, batch, rows in (
                ("bfloat16", 1, 4096),
                ("bfloat16", 8, 4096),
                ("bfloat16", 128, 2048),
                ("float16", 1, 4096),
            )
        },
        "bfloat16 linear +grad": lambda: grad(nn.Linear(768, 768).bfloat16(), r(n(256), 768, dtype="bfloat16")),
        "bfloat16 conv": lambda: infer(nn.Conv2d(64, 64, 3, 1, 1).bfloat16(), r(n(8), 64, 28, 28, dtype="bfloat16")),
        "bfloat16 attention": lambda: attention(infer, 1, 8, n(512), n(512), 64, dtype="bfloat16", is_causal=True),
        "bfloat16 attention decode": lambda: attention(infer, 1, 32, 1, n(2048), 128, 8, dtype="bfloat16"),
        "bfloat16 layer_norm": lambda: infer(F.layer_norm, r(n(2048), 768, dtype="bfloat16"), (768,)),
        "bfloat16 SwiGLU": lambda: infer(
            lambda a, b: F.silu(a) * b, *(r(n(512), 2048, dtype="bfloat16") for _ in "ab")
        ),
        "bfloat16 autocast +grad": autocast_step,
        "float16 softmax": lambda: partial(torch.softmax, r(n(1024), 1024, dtype="float16"), 1),
        "float64 conv +grad": lambda: grad(nn.Conv2d(32, 32, 3, 1, 1).double(), r(n(2), 32, 32, 32, dtype="float64")),
        "float64 MLP +grad": lambda: grad(mlp(2, 64, 64, 1).double(), r(n(2048), 2, dtype="float64")),
        "float64 sin": lambda: r(n(500000), dtype="float64").sin,
        "complex multiply": lambda: partial(torch.mul, *(r(n(500000), dtype="complex64") for _ in "ab")),
        "complex exp": lambda: r(n(100000), dtype="complex64").exp,
        "complex matmul": lambda: partial(torch.mm, *(r(n(256), n(256), dtype="complex64") for _ in "ab")),
        "int64 matmul": lambda: partial(torch.mm, *(ints(9, n(192), n(192)) for _ in "ab")),
        "int64 divmod": lambda: partial(lambda x: (x // 7, x % 7), ints(10**6, n(300000))),
        "int8 dequantise": lambda: partial(torch.mul, ints(127, n(2048), 1024, dtype="int8"), r(n(2048), 1)),
        "uint8 nibbles": lambda: partial(lambda x: (x >> 4, x & 15), ints(256, n(4000000), dtype="uint8")),
        "bool count": lambda: partial(torch.sum, u(n(2048), 1024) > 0.5, 1),
    },
}
