"""No op, with its gradient, needs memory out of proportion to its operands and its result. On `meta` that is free."""

import weakref

import pytest

import rushlight as torch
from rushlight._dispatch.interpreters import Interpreter
from rushlight.nn.functional._selecting import tabulated

F = torch.nn.functional


class Footprint(Interpreter):
    """The most bytes that launches have written to and that were alive at once."""

    def __init__(self):
        self.peak, self._sizes = 0, weakref.WeakKeyDictionary()

    def launch(self, plan, outputs, inputs):
        self._sizes.update({each._storage: size_of(each._storage) for each in outputs})
        self.peak = max(self.peak, sum(self._sizes.values()))
        super().launch(plan, outputs, inputs)


def size_of(storage):
    return storage.spec.numel * storage.spec.dtype.itemsize


def operands():
    shapes = {"v": (2**22,), "m": (2048, 2048), "t": (4096, 256), "x": (8, 32, 128, 128), "q": (1, 2, 8192, 16)}
    floats = {name: torch.empty(shape, requires_grad=True) for name, shape in shapes.items()}
    return floats | {"b": torch.empty(2**24, dtype=torch.uint8), "i": torch.empty(2**20, dtype=torch.int64)}


# The calls that may need up to so many times the bytes of what they name and give.
CALLS = {
    2: """b.flip(0) b.view(4,-1,4).flip(0,2) b.roll(5) b.view(-1,64,64).roll((1,2),(1,2)) b.view(-1,1024).rot90()
    b.repeat(2) b.repeat_interleave(2) b.view(-1,4096).tril() b.sum() b.argmax() b.diff() b.masked_fill(b>0,1)
    v.flip(0) m.trace() m.tril()
    F.pad(x,(3,3,3,3),'reflect') F.max_pool2d(x,9,1) F.avg_pool2d(x,9,1)""",
    4: """F.embedding_bag(i.view(-1,512),t) F.embedding_bag(i.view(-1,512),t,mode='max') F.embedding(i[:99],t)
    F.embedding_bag(i.view(-1,512),t,max_norm=1.) F.embedding_bag(i,t,i[:99],padding_idx=0)
    F.embedding_bag(i,t,i[:99],mode='sum',per_sample_weights=i.float().requires_grad_())
    torch.cdist(t,t) v.var() F.conv2d(x,x[:,:,:7,:7])
    torch.einsum('ij,kj,lj->ik',t,t,t) v.unfold(0,64,1).sum(1)
    F.scaled_dot_product_attention(q,q,q,is_causal=True) F.cross_entropy(m,i[:2048]) F.group_norm(x,4)
    F.interpolate(x,100,mode='bicubic') F.interpolate(x,9,mode='bicubic',antialias=True) F.adaptive_avg_pool3d(x,29)
    F.local_response_norm(x,9) m.index_add(0,i[:2048],m) t.view(-1,1,256)@t[:256] t[:256]@t.view(-1,256,1)""",
    8: """F.adaptive_max_pool3d(x,29) F.fractional_max_pool2d(x,5,100) F.multi_margin_loss(m,i[:2048]) v.sort()[0]
    v.logcumsumexp(0) m.quantile(0.3,1) torch.isin(v,v[:999])""",
}


@pytest.mark.parametrize(("source", "times"), [(each, times) for times in CALLS for each in CALLS[times].split()])
def test_memory_is_in_proportion(source, times):
    code = compile(source, "<call>", "eval")
    with torch.device("meta"):
        named = {name: each for name, each in operands().items() if name in code.co_names}
        with Footprint() as footprint:
            result = eval(code, {"torch": torch, "F": F, **named})
            if result.requires_grad:
                result.sum().backward()
    assert 0 < footprint.peak <= times * sum(each.nbytes for each in (*named.values(), result))


def test_the_pairs_of_labels_are_not_all_held(agrees):
    def program(torch):
        scores = torch.randn(4, 1500, dtype=torch.float64, requires_grad=True)
        target = torch.randint(1500, (4, 1500)).index_fill_(1, torch.tensor([1400]), -1)
        loss = torch.nn.functional.multilabel_margin_loss(scores, target)
        return loss, torch.autograd.grad(loss, scores)

    with Footprint() as footprint:
        agrees(program)
    assert footprint.peak < 4 * 1400 * 1500 * 8


@pytest.mark.parametrize("p", [1, 3])
def test_the_differences_of_points_are_not_all_held(p):
    points = torch.rand(256, 256, requires_grad=True)
    with Footprint() as footprint:
        torch.cdist(points, points, p).sum().backward()
    assert footprint.peak < 256 * points.nbytes / 2


@pytest.mark.parametrize("source", ["b.bernoulli_(0.3)", "b.random_(3,9)", "torch.randint_like(b,7)", "b.random_()"])
def test_samples_are_made_in_batches(oracle, source):
    def drawn(torch):
        torch.manual_seed(0)
        return eval(source, {"torch": torch, "b": torch.empty(2**22 + 5, dtype=torch.uint8)}).numpy(), torch.rand(1)

    with Footprint() as footprint:
        got = drawn(torch)
    want = drawn(oracle)
    assert (got[0] == want[0]).all()
    assert got[1].item() == want[1].item()
    assert footprint.peak < 3 * 2**22


@pytest.mark.parametrize("mode", ["linear", "area"])
def test_a_few_long_rows_have_the_gradient_of_many(mode):
    sounds = torch.zeros(17, 1, 70001, dtype=torch.float64, requires_grad=True)
    outer = torch.randn(17, 1, 50000, dtype=torch.float64)
    few, many = (torch.autograd.grad(F.interpolate(sounds[:n], 50000, mode=mode), sounds, outer[:n]) for n in (2, 17))
    torch.testing.assert_close(few[0][:2], many[0][:2])


def test_only_a_few_long_tables_are_kept():
    table = tabulated(lambda length: torch.empty(length, device="meta"))
    short, long = ([weakref.ref(table(least + each)) for each in range(20)] for least in (1, 2**24))
    assert [each() is not None for each in short + long] == [False] * 38 + [True] * 2
    assert table(2**24 + 19) is long[-1]()
