"""`library` and `ops`, beside PyTorch's."""

import itertools

import pytest

_names = itertools.count()


@pytest.fixture
def name():
    return f"op{next(_names)}"


def test_lists_keywords_and_several_results(agrees, name):
    def program(torch):
        @torch.library.custom_op(f"tests::{name}", mutates_args=())
        def weighted(xs: list[torch.Tensor], sizes: list[int], *, by: float = 2.0) -> tuple[torch.Tensor, torch.Tensor]:
            return torch.from_numpy(sum(x.numpy(force=True) for x in xs) * by), xs[0].new_ones(sizes)

        def setup_context(ctx, inputs, keyword_only_inputs, output):
            ctx.by, ctx.count = keyword_only_inputs["by"], len(inputs[0])

        weighted.register_autograd(
            lambda ctx, grad, _: ([grad * ctx.by] * ctx.count, None), setup_context=setup_context
        )
        weighted.register_fake(lambda xs, sizes, by=2.0: (torch.empty_like(xs[0]), xs[0].new_empty(sizes)))
        xs = [torch.randn(3, requires_grad=True) for _ in range(2)]
        results = getattr(torch.ops.tests, name).default(xs, [2, 1], by=3.0)
        shapes = [tuple(each.shape) for each in weighted([torch.ones(5, device="meta")], sizes=[4])]
        return results, torch.autograd.grad(results[0].square().sum(), xs), shapes

    agrees(program)


def test_a_mutating_op_counts_as_a_write(agrees, name):
    def program(torch):
        @torch.library.custom_op(f"tests::{name}", mutates_args=["x"])
        def clear(x: torch.Tensor) -> None:
            x.numpy()[:] = 0

        factor, x = torch.ones(2), torch.ones(2, requires_grad=True)
        loss = (factor * x).sum()
        assert (clear(factor), factor.tolist()) == (None, [0, 0])
        loss.backward()

    agrees(program, raises=True)


@pytest.mark.parametrize(
    "use",
    [lambda op, x: op(x.requires_grad_()).sum().backward(), lambda op, x: op(x.to("meta")), lambda op, x: op(x, x)],
)
def test_what_was_not_registered_raises(agrees, name, use):
    def program(torch):
        op = torch.library.custom_op(f"tests::{name}", lambda x: x * 2, mutates_args=(), schema="(Tensor x) -> Tensor")
        use(op, torch.ones(2))

    agrees(program, raises=True)


def test_a_library_of_schemas(agrees, name):
    def program(torch):
        library = torch.library.Library("tests", "FRAGMENT")
        library.define(f'{name}(Tensor x, int[] dims=[0, 1], *, str how="a,b", ScalarType? dtype=None) -> Tensor')
        library.impl(name, lambda x, dims=(0, 1), how="a,b", dtype=None: x.square().sum(dims) * len(how))
        x = torch.randn(2, 3, requires_grad=True)
        return torch.autograd.grad(getattr(torch.ops.tests, name)(x), x), hasattr(torch.ops.tests, "nonsense")

    agrees(program)


def test_a_schema_is_inferred(agrees):
    def program(torch):
        def op(
            x: torch.Tensor, y: torch.Tensor | None, n: list[int], *, s: str = "a", f: float = 1.5
        ) -> torch.Tensor: ...

        return torch.library.infer_schema(op, mutates_args=["y"])

    agrees(program)
