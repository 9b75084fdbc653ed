"""The kernels that take several passes, at sizes where each pass has work. The conformance suite has the corners."""

import pytest

import rushlight as torch
from rushlight._base import memo
from rushlight.nn import functional as F
from rushlight.plugin import Backend, preferences


def with_gradients(function, *shapes, dtype=torch.float32, format=torch.contiguous_format):
    def program(device):
        torch.manual_seed(0)
        first, *others = (torch.randn(shape).to(device, dtype) for shape in shapes)
        inputs = [each.requires_grad_() for each in (first.contiguous(memory_format=format), *others)]
        result = function(*inputs)
        return result, *torch.autograd.grad(result, inputs, torch.randn(result.shape).to(device, dtype))

    return program


LAYERS = {
    "batch": (lambda x, w, b: F.batch_norm(x + 100, None, None, w, b, training=True), (4,), (4,)),
    "group": (lambda x, w, b: F.group_norm(x, 2, w, b), (4,), (4,)),
    "layer": (lambda x, w, b: F.layer_norm(x, (41,), w, b), (41,), (41,)),
    "depthwise": (lambda x, w: F.conv2d(x, w, None, (2, 1), 1, (1, 2), groups=4), (4, 1, 3, 3)),
    "pooling": (lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2, 1), 3, 1, 1, count_include_pad=False),),
}


@pytest.mark.parametrize("format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_layers_on_images(same, name, format):
    function, *weights = LAYERS[name]
    same(with_gradients(function, (9, 4, 47, 41), *weights, format=format), rtol=1e-4, atol=2e-4)


@pytest.fixture
def scratch(monkeypatch):
    """Sets the size of the GPU's tiles."""

    def choose(elements):
        backend = torch.device("cuda:0")._backend
        for each in backend, backend._gpu:
            monkeypatch.setattr(each, "scratch_elements", elements)
        memo.forget_all()

    yield choose
    memo.forget_all()


def test_half_convolution_rounds_once_over_several_tiles(same, scratch):
    def convolve(x, weight):
        return F.conv2d(x, weight, padding=1, groups=2)

    scratch(1000)
    same(with_gradients(convolve, (3, 4, 9, 8), (6, 2, 3, 3), dtype=torch.float16), rtol=1e-3, atol=1e-5)


def test_half_attention_rounds_once_over_several_blocks(same, scratch):
    def attend(*operands):
        return F.scaled_dot_product_attention(*(each.transpose(1, 2) for each in operands), is_causal=True)

    scratch(1)
    same(with_gradients(attend, *[(2, 70, 2, 8)] * 3, dtype=torch.float16), rtol=1e-3, atol=1e-5)


MEANS = {
    "convolution": lambda x: F.conv1d(x.view(2, 2, 600), x[:1024].view(2, 2, 256) / 512, padding=255)[..., 255:600],
    "attention": lambda x: F.scaled_dot_product_attention(*[x[:2048].view(2, 1024, 1)] * 3),
}


@pytest.mark.usefixtures("counts")
@pytest.mark.parametrize("mean", MEANS.values(), ids=MEANS)
def test_tiles_shrink_when_memory_runs_out_unless_results_must_repeat(monkeypatch, scratch, mean):
    from rushlight_cuda._memory import Memory

    def allocate(memory, dtype, count, plentiful=Memory.allocate):
        if count > 400_000:
            raise MemoryError
        return plentiful(memory, dtype, count)

    x = torch.ones(2400, device="cuda")
    monkeypatch.setattr(Memory, "allocate", allocate)
    monkeypatch.setattr(Backend, "scratch_elements", 2**10)
    scratch(2**22)
    assert mean(x).eq(1).all()
    monkeypatch.setattr(preferences, "deterministic", True)
    with pytest.raises(torch.OutOfMemoryError):
        mean(x)


@pytest.mark.parametrize("k", [1, 7, 1500, 5000])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_of_long_rows_is_the_start_of_a_stable_sort(k, largest):
    x = torch.randint(300, (2, 5000), generator=torch.Generator().manual_seed(0)).float()
    x[0, ::999] = torch.nan
    wanted = x.sort(descending=largest, stable=True).indices[:, :k]
    assert torch.equal(x.cuda().topk(k, largest=largest).indices.cpu(), wanted)


@pytest.fixture
def _deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("_deterministic")
def test_ordered_scatters_with_many_collisions(same):
    def program(device):
        torch.manual_seed(0)
        index, values = torch.randint(9, (3000, 3)).clamp(max=4).to(device), torch.randint(99, (3000, 3)).to(device) / 4
        table, long = torch.ones(6, 3, device=device), torch.zeros(66_000, dtype=torch.int64, device=device)
        return (
            table.index_add(0, index[:, 0], values),
            table.scatter_add(0, index, values),
            table.scatter(0, index, values),
            table.flatten().index_add(0, long, torch.ones(66_000, device=device)),
        )

    same(program, rtol=0, atol=0)
    torch.ones(6, device="cuda").index_add(0, torch.arange(3000, device="cuda").clamp(max=6), torch.ones(3000).cuda())
    with pytest.raises(RuntimeError, match="index 6 is out of bounds"):
        torch.cuda.synchronize()
