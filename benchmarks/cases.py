"""The tuned rows of the benchmark, as source text that each library runs. The others are in `broad`.

The text sees `torch` (or `xp`, for an array library), `nn` and `F`; and `device`, `n`, `r` and `ints` of `operands`.
"""

from typing import NamedTuple


class Case(NamedTuple):
    """What one row prepares, and the expression that it times."""

    setup: str
    statement: str
    array_statement: str | None = None  # the same work in NumPy or CuPy; "" if spelled alike


SMALL = "a = r(16); b = r(16); m = r(4, 4)"
SQUARE = "m = r(n(2048), n(2048)); v = r(n(2048))"
MLP = """
net = nn.Sequential(nn.Linear({i}, {h}), nn.ReLU(), nn.Linear({h}, {h}), nn.ReLU(), nn.Linear({h}, 10))
x = r({b}, {i}); y = ints(10, {b})
"""
CONVNET = """
def stage(i, o): return nn.Sequential(nn.Conv2d(i, o, 3, padding=1), nn.BatchNorm2d(o), nn.ReLU(), nn.MaxPool2d(2))
net = nn.Sequential(stage(3, 32), stage(32, 64), stage(64, 128), nn.Flatten(), nn.Linear(2048, 10))
x = r(n(32), 3, 32, 32); y = ints(10, n(32))
"""
TRANSFORMER = """
class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.qkv, self.mix = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).view(*x.shape[:2], 3, 4, -1).permute(2, 0, 3, 1, 4)
        x = x + self.mix(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)
net = nn.Sequential(nn.Embedding(512, 128), *[Block(128) for _ in range(4)], nn.Linear(128, 512), nn.Flatten(0, 1))
x = ints(512, 8, n(128)); y = ints(512, 8 * n(128))
"""
LSTM = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.LSTM(32, 128, batch_first=True), nn.Linear(128, 10)
    def forward(self, x): return self.head(self.rnn(x)[0][:, -1])
net = Net(); x = r(16, n(48), 32); y = ints(10, 16)
"""
TRAIN = """
net.to(device); optimizer = torch.optim.AdamW(net.parameters(), 1e-4)
def step():
    optimizer.zero_grad(); loss = F.cross_entropy(net(x), y); loss.backward(); optimizer.step()
    return loss.detach()
"""
INFER = "\nnet.to(device).eval(); infer = torch.no_grad()(lambda x: net(x))\n"

GROUPS = {
    "overhead": {
        "add": Case(SMALL, "a + b"),
        "times scalar": Case(SMALL, "a * 2.5"),
        "add_": Case(SMALL, "a.add_(b)"),
        "exp": Case(SMALL, "torch.exp(a)"),
        "sum": Case(SMALL, "a.sum()"),
        "view": Case(SMALL, "a.view(4, 4)"),
        "row": Case(SMALL, "m[1]"),
        "slice": Case(SMALL, "m[:, 1:3]"),
        "matmul": Case(SMALL, "m @ m"),
        "cat": Case(SMALL, "torch.cat([a, b])"),
        "zeros": Case(SMALL, "torch.zeros(4, 4, device=device)"),
        "ever new shapes": Case(
            "import itertools; a = r(256, 256); k = itertools.count()",
            "(a[: (i := next(k)) % 127 + 1, : i % 251 + 1] * 2).sum()",
        ),
    },
    "kernels": {
        **{
            f"add {size}": Case(f"a = r(n({size})); b = r(n({size}))", "a + b", "")
            for size in (1 << 15, 1 << 20, 1 << 24)
        },
        "expression": Case("a = r(n(1 << 22)); b = r(n(1 << 22))", "(a - b) * (a + b) / 3 + 1", ""),
        "add int64": Case("a = ints(99, n(1 << 20))", "a + a", ""),
        "multiply bfloat16": Case("a = r(n(1 << 21)).bfloat16()", "a * a"),
        "broadcast row": Case(SQUARE, "m + v", ""),
        "broadcast column": Case(SQUARE, "m * v[:, None]", ""),
        "add transposed": Case(SQUARE, "m + m.T", ""),
        "transposed copy": Case(SQUARE, "m.T.contiguous()", "xp.ascontiguousarray(m.T)"),
        "to float16": Case(SQUARE, "m.half()", "m.astype('float16')"),
        "where": Case(SQUARE, "torch.where(m > 0, m, v)", "xp.where(m > 0, m, v)"),
        **{
            name: Case("a = abs(r(n(1 << 20))) + 0.1", f"torch.{name}(a)", f"xp.{name}(a)")
            for name in ("exp", "log", "tanh", "sin", "sqrt")
        },
        "exp float64": Case("a = r(n(1 << 20), dtype='float64')", "torch.exp(a)", "xp.exp(a)"),
        "sigmoid": Case(SQUARE, "m.sigmoid()"),
        "erf": Case(SQUARE, "m.erf()"),
        "sum": Case(SQUARE, "m.sum()", ""),
        "sum dim 0": Case(SQUARE, "m.sum(0)", ""),
        "sum dim 1": Case(SQUARE, "m.sum(1)", ""),
        "max": Case(SQUARE, "m.max()", ""),
        "argmax dim 1": Case(SQUARE, "m.argmax(1)", ""),
        "std dim 1": Case(SQUARE, "m.std(1)", "m.std(1, ddof=1)"),
        "cumsum dim 1": Case(SQUARE, "m.cumsum(1)", ""),
        "softmax": Case(SQUARE, "m.softmax(1)"),
        "cat": Case(SQUARE, "torch.cat([m, m], 1)", "xp.concatenate([m, m], 1)"),
        "take rows": Case(SQUARE + "; i = ints(n(2048), n(2048))", "m[i]", ""),
        "gather": Case(SQUARE + "; i = ints(n(2048), n(2048), 512)", "m.gather(1, i)", "xp.take_along_axis(m, i, 1)"),
        "mask": Case(SQUARE + "; keep = m > 0", "m[keep]", ""),
        "index_add": Case(SQUARE + "; i = ints(64, n(2048))", "m.new_zeros(64, m.shape[1]).index_add_(0, i, m)"),
        "argsort": Case("a = r(n(1 << 19))", "a[a.argsort()]", ""),
        "topk": Case(SQUARE, "m.topk(10).values"),
        "randn": Case("", "torch.randn(n(1 << 21), device=device).abs().mean()"),
        **{f"matmul {size}": Case(f"a = r(n({size}), n({size}))", "a @ a", "") for size in (128, 1024)},
        "matmul float64": Case("a = r(n(768), n(768), dtype='float64')", "a @ a.T[:, 1:]", ""),
        "matmul bfloat16": Case("a = r(n(1024), n(1024)).bfloat16()", "a @ a"),
        "matrix times vector": Case(SQUARE, "m @ v", ""),
        "batched matmul": Case("a = r(64, n(96), n(96))", "a @ a", ""),
    },
    "models": {
        "train tiny MLP": Case(MLP.format(i=8, h="n(32)", b=16) + TRAIN, "step()"),
        "train MLP": Case(MLP.format(i=784, h="n(512)", b=128) + TRAIN, "step()"),
        "train convnet": Case(CONVNET + TRAIN, "step()"),
        "train transformer": Case(TRANSFORMER + TRAIN, "step()"),
        "train LSTM": Case(LSTM + TRAIN, "step()"),
        "infer convnet": Case(CONVNET + INFER, "infer(x)"),
        "infer transformer": Case(TRANSFORMER + INFER, "infer(x)"),
        "infer one token": Case(TRANSFORMER + INFER, "infer(x[:1, :1])"),
    },
}
