"""Norms, embeddings, activations and losses."""

from __future__ import annotations

from functools import partial

from operands import ints, last, n, r, u

from broad.calls import Call, F, Row, drawn, forward_and_back, grad, infer, nn, torch


def ctc() -> Call:
    batch = n(16)
    targets, lengths = ints(31, batch, 20) + 1, (torch.full((batch,), 100), torch.full((batch,), 20))
    return grad(lambda x: F.ctc_loss(x.log_softmax(2), targets, *lengths), r(100, batch, 32))


ACTIVATIONS = """relu6 leaky_relu elu selu celu silu mish softplus softsign hardswish hardsigmoid hardtanh logsigmoid
tanhshrink softshrink hardshrink glu""".split()


FAMILIES: dict[str, dict[str, Row]] = {
    "norm": {
        **forward_and_back("group", lambda how: how(nn.GroupNorm(32, 128), r(n(8), 128, 32, 32))),
        "group channels_last": lambda: infer(nn.GroupNorm(32, 128), last(r(n(8), 128, 32, 32))),
        "instance +grad": lambda: grad(nn.InstanceNorm2d(64, affine=True), r(n(4), 64, 56, 56)),
        **forward_and_back("RMS", lambda how: how(nn.RMSNorm(768), r(n(1024), 768))),
        "batch 1d +grad": lambda: grad(nn.BatchNorm1d(512), r(n(1024), 512)),
        "batch channels_last +grad": lambda: grad(nn.BatchNorm2d(64), last(r(n(16), 64, 28, 28))),
        "batch eval on 7x7": lambda: infer(nn.BatchNorm2d(960), r(n(16), 960, 7, 7)),
        "layer narrow +grad": lambda: grad(nn.LayerNorm(24), r(n(16384), 24)),
        "normalize +grad": lambda: grad(F.normalize, r(n(1024), 384)),
        "weight_norm +grad": lambda: grad(nn.utils.parametrizations.weight_norm(nn.Linear(512, 512)), r(n(16), 512)),
    },
    "embedding": {
        "lookup +grad": lambda: grad(nn.Embedding(8000, 256), ints(8000, n(16), 128)),
        **forward_and_back(
            "bag mean", lambda how: how(nn.EmbeddingBag(10000, 64), ints(10000, n(512) * 40), torch.arange(n(512)) * 40)
        ),
        "bag max": lambda: infer(nn.EmbeddingBag(10000, 64, mode="max"), ints(10000, n(512), 40)),
        "one_hot": lambda: partial(F.one_hot, ints(100, n(8192)), 100),
    },
    "activation": {
        **{f"{name} +grad": lambda name=name: grad(getattr(F, name), r(n(512), 1024)) for name in ACTIVATIONS},
        "gelu tanh +grad": lambda: grad(F.gelu, r(n(512), 1024), approximate="tanh"),
        "prelu +grad": lambda: grad(nn.PReLU(64), r(n(8), 64, 32, 32)),
        "softmax over channels +grad": lambda: grad(torch.softmax, r(n(4), 21, 64, 64), 1),
        "log_softmax 10 classes +grad": lambda: grad(torch.log_softmax, r(n(16384), 10), 1),
        "dropout": lambda: drawn(F.dropout, u(n(512), 1024), 0.1),
    },
    "loss": {
        "CTC +grad": ctc,
        "cross_entropy 32000 classes +grad": lambda: grad(F.cross_entropy, r(n(32), 32000), ints(32000, n(32))),
        "cross_entropy smoothed +grad": lambda: grad(
            F.cross_entropy, r(n(512), 1000), ints(1000, n(512)), label_smoothing=0.1
        ),
        "cross_entropy per pixel +grad": lambda: grad(
            F.cross_entropy, r(n(4), 21, 64, 64), ints(21, n(4), 64, 64), weight=u(21)
        ),
        "nll +grad": lambda: grad(F.nll_loss, r(n(2048), 1000), ints(1000, n(2048))),
        **{
            f"{name} +grad": lambda name=name: grad(partial(getattr(F, name), target=u(n(512), 512)), u(n(512), 512))
            for name in (
                "binary_cross_entropy",
                "binary_cross_entropy_with_logits",
                "mse_loss",
                "l1_loss",
                "smooth_l1_loss",
            )
        },
        "kl_div +grad": lambda: grad(partial(F.kl_div, target=u(n(512), 512), reduction="batchmean"), u(n(512), 512)),
        "triplet +grad": lambda: grad(F.triplet_margin_loss, *(r(n(1024), 256) for _ in "apn")),
        "cosine_similarity +grad": lambda: grad(F.cosine_similarity, r(n(1024), 256), r(n(1024), 256)),
    },
}
