import pytest

import rushlight as torch


def test_in_place_functions_write_to_their_argument():
    x = torch.tensor([-1.5, 2.5])
    assert torch.clamp_(torch.abs_(x), max=2) is x
    assert x.tolist() == [1.5, 2]


def test_ops_on_lists(agrees):
    def program(torch):
        averages, values = [torch.ones(2), torch.zeros(1)], [torch.randn(2), torch.randn(1)]
        torch._foreach_mul_(averages, 0.9)
        torch._foreach_add_(averages, values, alpha=0.1)
        torch._foreach_div_(averages, [2, 3])
        return averages, torch._foreach_norm(values, 1)

    agrees(program)
    agrees(lambda torch: torch._foreach_add_([torch.ones(1)], [1, 2]), raises=True)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: torch.ones(1, dtype=torch.uint16), "torch.uint16"),
        (lambda: torch.ones(1).to(torch.float8_e5m2), "torch.float8_e5m2"),
        (lambda: torch.ones(1, layout=torch.sparse_coo), "torch.sparse_coo"),
        (lambda: torch.ones(1).to_sparse(), "Tensor.to_sparse"),
    ],
)
def test_what_is_left_out_is_named(call, name):
    with pytest.raises(NotImplementedError, match=f"{name} is not supported"):
        call()
