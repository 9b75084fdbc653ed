import itertools
import math

import pytest

import rushlight as torch

HUGE = 2**62


def counting(lib, *shape, **options):
    return lib.arange(math.prod(shape), dtype=lib.float32, **options).reshape(shape).clone()


def images(lib, *shape):
    return counting(lib, *shape).clone(memory_format=lib.channels_last)


def in_place(method, *arguments):
    return lambda lib, x: getattr(x * 2, method)(*arguments)


def changed_under_a_view(lib, x):
    base = x * 2
    row = base[1]
    base.transpose_(0, 1).unsqueeze_(0).mul_(3)
    return row


def written_through_a_changed_view(lib, x):
    base = x * 2
    base[1].unsqueeze_(0).transpose_(0, 2).mul_(x[0, 0, 1])
    return base


DIFFERENTIABLE = {
    "transpose_": in_place("transpose_", 0, 2),
    "squeeze_": in_place("squeeze_"),
    "squeeze_ of one": in_place("squeeze_", 1),
    "unsqueeze_": in_place("unsqueeze_", -1),
    "as_strided_": in_place("as_strided_", (2, 3), (1, 2)),
    "triu_": in_place("triu_", 1),
    "changed under a view": changed_under_a_view,
    "written through a changed view": written_through_a_changed_view,
    "strided reshape": lambda lib, x: x.mT.reshape(3, 4),
    "unfold": lambda lib, x: x.unfold(2, 3, 1),
    "view_copy": lambda lib, x: lib.view_copy(x.permute(2, 1, 0), (12,)),
    "slice_copy": lambda lib, x: lib.slice_copy(x, 2, 1, None, 2),
    "split_copy": lambda lib, x: lib.split_copy(x, 2)[1],
    "expand_copy": lambda lib, x: lib.expand_copy(x, (3, 2, 4)),
    "block_diag": lambda lib, x: lib.block_diag(x[:, 0], x[0, 0], x[1, 0, 1]),
    "cartesian_prod": lambda lib, x: lib.cartesian_prod(x[0, 0], x[:, 0, 1]),
    "combinations": lambda lib, x: lib.combinations(x[0, 0], 3, True),
    "kron": lambda lib, x: lib.kron(x, x[0]),
    "rot90": lambda lib, x: x.rot90(3, (0, 2)),
    "roll": lambda lib, x: x.roll((1, 2**40 + 1), (0, 2)),
    "repeat": lambda lib, x: x.repeat(2, 1, 2, 1),
    "repeat_interleave": lambda lib, x: x.repeat_interleave(lib.tensor([2, 0, 1], device=x.device), 0),
    "pad and crop": lambda lib, x: lib.constant_pad_nd(x, (-1, 2, 1, 0), 5),
}


@pytest.mark.parametrize("device", ["cpu", "example"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_nodes_and_two_orders_of_gradient(agrees, name, device):
    def program(lib):
        x = counting(lib, 3, 1, 4, device=device if lib is torch else "cpu").requires_grad_()
        result = DIFFERENTIABLE[name](lib, x)
        (first,) = lib.autograd.grad((result**3).sum(), x, create_graph=True)
        return result, type(result.grad_fn).__name__, first, lib.autograd.grad(first.sum(), x)

    agrees(program)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 1, 4, 5), (2, 3, 1, 1), (2, 1, 1, 1), (1, 3, 1, 5)])
def test_channels_last_is_followed(agrees, shape):
    def program(lib):
        x, plain = images(lib, *shape), counting(lib, *shape)
        results = [
            x.clone(),
            x.double(),
            x.contiguous(),
            x.to(memory_format=lib.contiguous_format),
            plain.to(memory_format=lib.channels_last),
            plain.contiguous(memory_format=lib.channels_last),
            lib.zeros_like(x),
            lib.constant_pad_nd(x, (1, 1)),
            lib.cat([x, plain]),
            *(lib.cat([x, x], dim) for dim in range(4)),
            *(lib.stack([x, x], dim).squeeze() for dim in range(4)),
        ]
        return results, [each.stride() for each in results]

    agrees(program)


def test_dim_order():
    assert images(torch, 2, 3, 4, 5).dim_order() == (0, 2, 3, 1)
    assert torch.ones(2, 1, 1, 3).transpose(1, 2).dim_order() == (0, 1, 2, 3)


@pytest.mark.parametrize(("size", "r"), [(6, 1), (6, 4), (3, 3), (2, 3), (41, 40)])
def test_combinations_are_those_of_itertools(size, r):
    expected = [list(each) for each in itertools.combinations(range(size), r)]
    assert torch.combinations(torch.arange(size), r).tolist() == expected


@pytest.mark.parametrize("offset", [-HUGE, -2, 0, 3, HUGE])
def test_triangle_indices_name_what_is_kept(offset):
    ones = torch.ones(4, 5)
    assert torch.equal(torch.tril_indices(4, 5, offset), ones.tril(offset).nonzero().t())
    assert torch.equal(torch.triu_indices(4, 5, offset), ones.triu(offset).nonzero().t())


def test_extreme_arguments_that_fit():
    assert torch.arange(-(2**63), 2**63 - 1, HUGE).tolist() == [-2 * HUGE, -HUGE, 0, HUGE]
    assert torch.arange(5).unfold(0, 2, HUGE).tolist() == [[0, 1]]
    assert torch.tril_indices(HUGE, 1, 2 - HUGE).tolist() == [[HUGE - 2, HUGE - 1], [0, 0]]
    assert torch.ones(0).repeat(HUGE).shape == (0,)


def test_keywords_by_other_names():
    assert torch.ones(2, 1, 1).squeeze(axis=1).shape == (2, 1)
    assert torch.zeros(2, out=torch.ones(2, dtype=torch.int64), dtype=None).tolist() == [0, 0]


def test_resizing_keeps_elements_and_views_follow():
    base = torch.arange(4)
    view = base[1:]
    base.resize_(3, 3)[0, 1] = 7
    assert (base.flatten()[:4].tolist(), view.tolist()) == ([0, 7, 2, 3], [7, 2, 3])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.repeat(HUGE),
        lambda x: x.tile(HUGE, 2),
        lambda x: x.repeat_interleave(HUGE),
        lambda x: x.repeat_interleave(torch.tensor([HUGE] * 4)),
        lambda x: x.expand(HUGE, 4),
        lambda x: x.diag(HUGE),
        lambda x: x.resize_(HUGE, 4),
        lambda x: torch.cat([x[:1].expand(HUGE)] * 2),
        lambda x: torch.constant_pad_nd(x, (HUGE, HUGE)),
        lambda x: torch.combinations(x[:1].expand(10**7), 5 * 10**6),
        lambda x: torch.zeros(0, HUGE, HUGE),
        lambda x: torch.eye(HUGE),
        lambda x: torch.full_like(x, 1e10, dtype=torch.half),
        lambda x: torch.arange(0, 1, 1e-300),
        lambda x: torch.linspace(0, 1, HUGE),
    ],
)
def test_sizes_that_overflow_are_refused(call):
    x = torch.ones(4)
    with pytest.raises(RuntimeError, match=r"overflow|out of memory"):
        call(x)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("dims", [(3,), (0,), (2, 3), (1, 2), (0, 1, 3), (3, 2, 1, 0)])
def test_flip_and_roll_in_every_layout(agrees, dtype, dims):
    def program(torch):
        x = torch.randint(100, (3, 4, 5, 70)).to(getattr(torch, dtype))
        layouts = x, x.contiguous(memory_format=torch.channels_last), x[:, 1:, :, ::2], x[:, :1].expand_as(x)
        return [(each.flip(dims), each.roll([dim - 2 for dim in dims], dims)) for each in layouts]

    agrees(program)


@pytest.mark.parametrize(("dim", "size", "step"), [(1, 16, 4), (1, 7, 3), (0, 3, 1), (1, 399, 1)])
def test_the_gradients_of_many_overlapping_windows(agrees, dim, size, step):
    def program(torch):
        x = torch.randn(40, 400, dtype=torch.float64, requires_grad=True)
        (slope,) = torch.autograd.grad(x.unfold(dim, size, step).pow(3).sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), x)

    agrees(program)


@pytest.mark.parametrize("shape", [(3, 70, 150), (2, 150, 33), (300, 3, 3), (40, 1), (1, 40)])
@pytest.mark.parametrize("diagonal", [0, 5, -20, 2**62, -(2**62)])
def test_triangles_of_many_rows_in_either_layout(agrees, shape, diagonal):
    def program(torch):
        x = torch.rand(shape)
        return x.tril(diagonal), x.mT.triu(diagonal), x.mT.tril_(diagonal)

    agrees(program)
