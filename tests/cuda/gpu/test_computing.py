"""What the conformance suite does not reach: settings, the cache, long rows, and whole programs."""

import warnings

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F
from rushlight_cuda import _packing


def noise(device, *shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).to(device)


@pytest.mark.parametrize("shape", [(3, 5), (2, 9001), (2100, 3), (40, 33)])
@pytest.mark.parametrize("name", ["sum", "argmax", "cumsum", "argsort", "softmax"])
def test_rows_of_any_length_and_direction(same, name, shape):
    same(lambda device: [getattr(noise(device, *shape), name)(dim) for dim in (0, 1)], atol=1e-4, rtol=1e-4)


def test_elementwise_layouts(same):
    def program(device):
        x = noise(device, 40, 36)
        return x + x, x[:, 1:] + x[0, :-1], x[::2, ::3] + 1, x.T.contiguous(), x * 1e-42

    same(program, atol=0, rtol=0)


def test_products_in_every_layout(same):
    def program(device):
        a, b, whole = noise(device, 2, 3, 4), noise(device, 4, 5), torch.arange(6).view(2, 3).to(device)
        return a @ b, a.mT @ a, b.T @ b[:, :1], F.linear(a[0], b.T, b[0]), b[::2, ::2] @ a[0], whole @ whole.T

    same(program)


@pytest.mark.parametrize(
    "statement",
    """L.solve(a,b) L.slogdet(a) L.det(a) L.cholesky(a@a.mT) L.solve_triangular(a,b,upper=True) L.lu_factor(a)
    L.svdvals(b.mT) L.eigvalsh(a) torch.matmul(*L.qr(b,'complete')) L.pinv(b.mT) torch.fft.irfft(torch.fft.rfft(a),4)
    """.split(),
)
def test_the_libraries(same, statement):
    def program(device):
        names = {"torch": torch, "L": torch.linalg, "a": noise(device, 2, 4, 4), "b": noise(device, 2, 4, 3)}
        with warnings.catch_warnings(action="error"):  # as the host would
            return eval(statement, names)

    same(program, atol=1e-4, rtol=1e-3)


def test_64_bit_positions(same, monkeypatch):
    monkeypatch.setattr(_packing, "NARROW_LIMIT", 0)
    same(lambda device: noise(device, 7, 11, 13)[:, 1:].T.neg().sum(1))


@pytest.mark.usefixtures("hardware")
def test_more_than_2_to_the_32_elements():
    if torch.cuda.mem_get_info()[0] < 12 << 30:
        pytest.skip("it needs 12 GiB")
    x = torch.zeros(2**32 + 5, dtype=torch.int8, device="cuda")
    x[-2] = 3
    assert ((x + 1).argmax().item(), x.sum().item()) == (2**32 + 3, 3)


def test_a_new_size_compiles_nothing(counts):
    def program(n):
        x = torch.ones(n, n + 1, device="cuda")
        return (x[1:] + x[0]).sum(0)

    program(3)
    before = counts.loads
    for n in 4, 5, 17, 64:
        program(n)
    assert counts.loads == before


def test_tf32_only_when_asked(counts, cupy):
    def compute_type():
        x @ x
        return counts.last_compute_type

    x = torch.ones(2, 2, device="cuda")
    assert compute_type() == cupy.cuda.cublas.CUBLAS_COMPUTE_32F
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert compute_type() == cupy.cuda.cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    finally:
        torch.set_float32_matmul_precision("highest")
    assert compute_type() == cupy.cuda.cublas.CUBLAS_COMPUTE_32F


def test_deterministic_scatters_add_in_order():
    values, index = noise("cpu", 600, 3), torch.arange(600) % 2
    wanted = torch.zeros(2, 3)
    for at, row in zip(index.tolist(), values, strict=True):
        wanted[at] += row
    torch.use_deterministic_algorithms(True)
    try:
        found = [torch.zeros(2, 3, device="cuda").index_add_(0, index.cuda(), values.cuda()) for _ in range(2)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert [each.tolist() for each in found] == [wanted.tolist()] * 2


def classifier(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).to(device)
    x, optimizer = noise(device, 16, 4), torch.optim.AdamW(model.parameters(), 0.05)
    target = (noise("cpu", 16, 4)[:, 0] > 0).long().to(device)
    return optimizer, lambda: F.cross_entropy(model(x), target)


def train(device):
    optimizer, loss_of = classifier(device)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(loss_of())
        losses[-1].backward()
        optimizer.step()
    return losses


def test_training_follows_the_host(same):
    same(train)


def test_training_never_waits(counts):
    before = counts.waits
    train("cuda")
    assert counts.waits == before


def test_mixed_precision_learns():
    (optimizer, loss_of), scaler, losses = classifier("cuda"), torch.GradScaler("cuda", init_scale=2.0**20), []
    for _ in range(15):
        optimizer.zero_grad()
        with torch.autocast("cuda"):
            loss = loss_of()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    assert scaler.get_scale() < 2**20
    assert losses[-1] < losses[0] / 2


def test_autocast_has_cudas_own_rules():
    single = torch.ones(2, 2, device="cuda")
    half = single.half()
    with torch.autocast("cuda"):
        narrow = single @ single, single.mv(half[0]), half[0].dot(half[0])
        wide = half.softmax(0), half.sum(), half**2, single[0].dot(half[0])
    assert [{each.dtype for each in results} for results in (narrow, wide)] == [{torch.float16}, {torch.float32}]
