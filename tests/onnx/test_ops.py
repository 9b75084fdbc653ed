"""Each mechanism of the exporter, on a function of [batch, length, 6] whose first two axes are dynamic."""

import math

import pytest

import rushlight as torch
from rushlight.nn import functional as F


def overwritten(x):
    y = x.clone()
    y[:, 0] = 1
    y[:, 1:, 2:4] *= 2
    y[..., ::2] += x[..., 1::2]
    y.transpose(0, 1)[-1].neg_()
    return y


def assembled(x):
    y = x.new_empty(len(x), x.shape[1] + 2, 6)
    y[:, :1], y[:, 1:-1], y[:, -1] = 0, x, x[:, 0]
    return y


def put(x):
    y, rows = torch.zeros_like(x), torch.arange(len(x))
    y[rows, x[..., 0].argmax(1)] = x[:, 0]
    y[x > 1] = 5
    return y.index_add(2, torch.tensor([0, 0, 3]), x[..., :3]), y.scatter(2, x.argmin(2, True), -1.0)


def in_windows(x):
    padded = F.pad(x, (0, 0, 0, -x.shape[1] % 4))
    return padded.view(len(x), -1, 4, 6).softmax(2).flatten(1, 2)[:, : x.shape[1]]


def shifted_relatively(x):
    scores = x @ x.mT
    return F.pad(scores, (1, 0)).view(len(x), -1, x.shape[1])[:, 1:]


def pooled_and_back(x):
    values, places = F.max_pool2d(x[:, None], 3, 2, 1, return_indices=True)
    return places, F.max_unpool2d(values, places, 3, 2, 1, x.shape[1:])


def with_a_gradient(x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(F.gelu(F.layer_norm(x, (6,))).softmax(-1)[..., 0].sum(), x)


CASES = {
    "views": lambda x: (x.permute(2, 0, 1), x[:, -1], x[:, 1:, ::4], x.flatten(1), x[:, None].expand(-1, 3, -1, -1)),
    "strided": lambda x: (x[:, ::2], x[:, 1::3], x.unfold(2, 3, 2), (x @ x.mT).diagonal(0, 1, 2)),
    "recent": lambda x: (x[:, -20:] * 2, x[:, :3] + 1),
    "halves": lambda x: (x[:, : x.shape[1] // 2] + 1, x[:, x.shape[1] // 2 :] + 1),
    "joined": lambda x: (torch.stack([x, -x], 2), torch.hstack([x, x]), x.roll(1, 1), x.flip(1), x.repeat(1, 2, 1)),
    "padded": lambda x: [F.pad(x, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "cropped": lambda x: F.pad(x, (-1, 2, 1, 0), value=3),
    "reduced": lambda x: (x.sum((0, 1)), x.mean(1), x.amax((0, 2)), x.var((1, 2)), x.norm(dim=-1), x.logsumexp(1)),
    "scanned": lambda x: (x.cumsum(1), x.cumprod(2), x.cummax(2).values, x.log_softmax(1)),
    "ordered": lambda x: (*x.sort(1), *x.topk(2), *x.min(1), x.median(2).values),
    "numbers": lambda x: (x / math.sqrt(x.shape[1]), x * len(x), torch.tensor(x.shape), torch.tensor(range(len(x)))),
    "ranges": lambda x: (torch.linspace(0, 1, x.shape[1] + 1), torch.eye(len(x)), torch.arange(len(x), 0, -1)),
    "looked up": lambda x: (x.gather(1, x.argsort(1)), x[:, :, [0, -1]], F.one_hot(x.argmax(2), 6)),
    "integers": lambda x: ((x * 9).long() // 4, (x * 9).int() % 4, (x * 9).to(torch.int8) * 50, (x * 9).long() & 5),
    "logic": lambda x: ((x > 0) & ~(x > 1), (x > 0).any(1), (x > 0).sum(), torch.where(x > 0, x > 1, x < -1)),
    "functions": lambda x: (x.expm1(), x.abs().log1p(), x.atan2(x + 1), x.erfc(), F.elu(x), F.softplus(x), x.sign()),
    "products": lambda x: (torch.einsum("bld,bmd->blm", x, x), x @ x[0, 0], x.triu(1)),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "blind attention": lambda x: F.scaled_dot_product_attention(x, x, x, x[..., :1] > 0),
    "convolved": lambda x: F.conv1d(x.mT, torch.arange(36.0).view(4, 3, 3) / 36, None, 2, 3, 2, 2),
    "pooled": lambda x: (F.max_pool1d(x.mT, 3, 2, 1, ceil_mode=True), F.avg_pool1d(x.mT, 3, 2, 1, True, False)),
    "pooled whole": lambda x: (F.max_pool1d(x.mT, x.shape[1]), F.avg_pool2d(x, (x.shape[1], 2))),
    "restored": lambda x: F.conv_transpose1d(x.mT[..., ::2], torch.ones(6, 2, 3), None, 2, 1, 1 - x.shape[1] % 2),
    "long blocks": lambda x: F.pad(x, (0, 0, 0, -x.shape[1] % 16)).view(len(x), -1, 16, 6).sum(2),
    "adaptive": lambda x: (F.adaptive_avg_pool2d(x, (3, 4)), F.avg_pool1d(x.mT, 3, 1, 1)),
    "resized": lambda x: [F.interpolate(x.mT, 7), F.interpolate(x[None], None, (3.3, 1.5), "bicubic", True)],
    "sampled": lambda x: F.grid_sample(x[:, None], x.view(len(x), -1, 3, 2).tanh(), align_corners=False),
    "spectra": lambda x: (torch.fft.irfft(torch.fft.rfft(x) * 1j), torch.fft.fft2(x, norm="ortho").abs()),
    "constant algebra": lambda x: x @ torch.linalg.inv(torch.eye(6) + 0.1),
    **{
        each.__name__: each
        for each in (overwritten, assembled, put, in_windows, shifted_relatively, pooled_and_back, with_a_gradient)
    },
}


@pytest.mark.parametrize("name", CASES)
def test_at_other_sizes(exported, name):
    sizes = {0: torch.export.Dim("batch", max=16), 1: torch.export.Dim("length", max=64)}
    graph = exported(CASES[name], (torch.randn(3, 5, 6),), dynamic_shapes=[sizes])
    for shape in (1, 7), (4, 2), (2, 16), (13, 43):
        graph.agrees(torch.randn(*shape, 6))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_other_precisions(exported, dtype):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).to(dtype).eval()
    graph = exported(layer, (torch.randn(2, 3, 8).to(dtype),), dynamic_axes={"src": [0, 1]})
    graph.agrees(torch.randn(4, 9, 8).to(dtype), tolerance=1e-2 if dtype is torch.float16 else 1e-12)


def test_channels_last(exported):
    model = torch.nn.Sequential(torch.nn.Conv2d(4, 6, 3, groups=2), torch.nn.GroupNorm(2, 6), torch.nn.Flatten())
    graph = exported(
        model.to(memory_format=torch.channels_last), (torch.randn(2, 4, 5, 5),), dynamic_axes={"input": [0]}
    )
    graph.agrees(torch.randn(5, 4, 5, 5))


def test_noise_is_drawn_by_the_runtime(exported):
    graph = exported(lambda x: torch.randn_like(x) - torch.randn_like(x), (torch.zeros(3),), dynamic_axes={"x": [0]})
    [noise] = graph(torch.zeros(20_000))
    assert noise.var() == pytest.approx(2, rel=0.1)
