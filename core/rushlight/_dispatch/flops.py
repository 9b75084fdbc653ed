"""Counts the multiplications and additions of matrix products, convolutions and attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from rushlight._dispatch.array import Array, Input
from rushlight._dispatch.interpreters import Interpreter
from rushlight._dispatch.replay import Plan
from rushlight.plugin._call import Call

# Each takes the specs of a call, outputs first.
_PRODUCTS: dict[str, Callable[..., int]] = {
    "matmul": lambda out, a, *_: out.numel * a.shape[-1],
    "addmm": lambda out, a, *_: out.numel * a.shape[-1],
    "conv": lambda out, x, weight, _: out.numel * prod(weight.shape[-4:]),
    "conv_transpose": lambda out, y, weight, _: y.numel * prod(weight.shape[-4:]),
    "conv_weight": lambda out, y, x: y.numel * out.numel // out.shape[-5],  # as in PyTorch, once for each group
    "attention": lambda out, query, key, *_: (query.numel + out.numel) * key.shape[-2],
    "attention_backward": lambda query, key, _, grad, *__: 2 * (query.numel + grad.numel) * key.shape[-2],
}


def flops(call: Call) -> int:
    """Two for each product that is added to a sum."""
    products = _PRODUCTS.get(call.kernel.name)
    return 2 * products(*call.outputs, *call.inputs) if products else 0


class FlopCounter(Interpreter):
    """Reports the name and the count of each kernel that has one."""

    def __init__(self, report: Callable[[str, int], None]) -> None:
        self.report = report

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        plan.launch(outputs, inputs)
        if count := flops(plan.call):
            self.report(plan.call.kernel.name, count)
