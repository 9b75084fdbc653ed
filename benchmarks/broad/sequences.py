"""Attention and recurrence."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from operands import ints, n, r, u

from broad.calls import Call, F, Row, drawn, forward_and_back, grad, infer, nn, torch
from broad.networks import encoder


def attention(
    how: Callable[..., Call],
    batch: int,
    heads: int,
    queries: int,
    keys: int,
    width: int,
    kv_heads: int | None = None,
    dtype: str = "float32",
    **options: Any,
) -> Call:
    q = r(batch, heads, queries, width, dtype=dtype)
    k, v = (r(batch, kv_heads or heads, keys, width, dtype=dtype) for _ in "kv")
    return how(F.scaled_dot_product_attention, q, k, v, enable_gqa=bool(kv_heads), **options)


def written_attention() -> Call:
    future = torch.ones(128, 128, dtype=torch.bool).triu(1)

    def attend(q: Any, k: Any, v: Any) -> Any:
        return (q @ k.mT / 8).masked_fill(future, -math.inf).softmax(-1) @ v

    return grad(attend, *(r(n(2), 8, 128, 64) for _ in "qkv"))


def growing_cache() -> Call:
    q, k, v = (r(1, 8, 1, 64) for _ in "qkv")
    prefix = r(1, 8, n(128), 64)

    def decode() -> Any:
        keys = values = prefix
        for _ in range(32):
            keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
            result = F.scaled_dot_product_attention(q, keys, values)
        return result

    return decode


def static_cache() -> Call:
    q, k, cache = r(1, 8, 1, 64), r(1, 8, 64), r(1, 8, n(512) + 32, 64)

    def decode() -> Any:
        for i in range(n(512), n(512) + 32):
            cache[:, :, i] = k
            result = F.scaled_dot_product_attention(q, cache[:, :, : i + 1], cache[:, :, : i + 1])
        return result

    return decode


def rotary() -> Call:
    cos, sin = r(256, 64), r(256, 64)
    return grad(
        lambda x: x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin, r(n(4), 256, 8, 64).transpose(1, 2)
    )


def packed(kind: str) -> Call:
    rnn, x, lengths = getattr(nn, kind)(64, 96), r(32, n(16), 64), (ints(28, n(16)) + 4).tolist()
    utils = nn.utils.rnn

    def run(x: Any) -> Any:
        return utils.pad_packed_sequence(rnn(utils.pack_padded_sequence(x, lengths, enforce_sorted=False))[0])[0]

    return grad(run, x)


def cell_loop() -> Call:
    cell, xs = nn.LSTMCell(32, 64), r(n(64), 4, 32)

    def run() -> Any:
        state = None
        for x in xs:
            state = cell(x, state)
        return state

    return infer(run)


FAMILIES: dict[str, dict[str, Row]] = {
    "attention": {
        **forward_and_back(
            "padding mask", lambda how: attention(how, n(4), 8, 128, 128, 64, attn_mask=u(n(4), 1, 1, 128) > 0.2)
        ),
        "float bias": lambda: attention(infer, n(4), 8, 128, 128, 64, attn_mask=r(1, 8, 128, 128)),
        **forward_and_back("GQA causal", lambda how: attention(how, 1, 9, n(256), n(256), 64, 3, is_causal=True)),
        "2048 tokens causal": lambda: attention(infer, 1, 2, n(2048), n(2048), 64, is_causal=True),
        "49-token windows": lambda: attention(infer, n(64), 3, 49, 49, 32),
        "decode 4096 keys": lambda: attention(infer, 1, 16, 1, n(4096), 64),
        "decode GQA": lambda: attention(infer, 1, 32, 1, n(2048), 128, 8),
        "decode growing cache": growing_cache,
        "decode static cache": static_cache,
        "written out +grad": written_attention,
        "dropout": lambda: drawn(attention(infer, n(2), 8, 128, 128, 64, dropout_p=0.1)),
        "rotary +grad": rotary,
        "MultiheadAttention +grad": lambda: grad(nn.MultiheadAttention(128, 4), *(r(64, n(8), 128) for _ in "qkv")),
        "TransformerEncoder eval": lambda: infer(encoder(128, 2), r(n(4), 64, 128)),
    },
    "rnn": {
        **forward_and_back("GRU", lambda how: how(nn.GRU(64, 128), r(50, n(16), 64))),
        **forward_and_back(
            "LSTM bidirectional", lambda how: how(nn.LSTM(64, 64, 2, bidirectional=True), r(40, n(16), 64))
        ),
        "LSTM batch 1": lambda: infer(nn.LSTM(40, 128), r(n(500), 1, 40)),
        "tanh +grad": lambda: grad(nn.RNN(64, 128), r(50, n(16), 64)),
        "packed LSTM +grad": lambda: packed("LSTM"),
        "LSTMCell loop": cell_loop,
        "pad_sequence": lambda: partial(nn.utils.rnn.pad_sequence, [r(10 + i % 40, 32) for i in range(n(256))], True),
    },
}
