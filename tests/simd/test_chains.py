"""Steps that `fused_map` chains in registers give the bits of their own kernels."""

import random

import numpy as np
import pytest

import rushlight as torch
from rushlight._dispatch.running import run

INPUTS = {"copy": 1, "neg": 1, "abs": 1, "sqrt": 1, "add": 2, "sub": 2, "mul": 2, "div": 2, "maximum": 2, "minimum": 2}
INPUTS |= {"relu_backward": 2, "muladd": 3, "clamp": 3, "leak": 3, "tanh": 1}
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, 1e-40]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_random_chain(instruction_set, small_launches_wait, dtype):
    torch.set_default_device(None)  # which drops the plans of other instruction sets
    for seed in range(150):
        choices, numbers = random.Random(seed), np.random.default_rng(seed)
        shape = 3, choices.choice([64, 131, 2500])
        values = np.where(numbers.random(shape) < 0.3, numbers.choice(SPECIAL, shape), numbers.normal(size=shape))
        arrays = torch.tensor(values, dtype=dtype, device="simd")

        def chain(seed=seed, arrays=arrays):
            choices, known = random.Random(seed), list(arrays.clone())
            known.insert(1, arrays[1, 5].expand(known[0].shape))
            for name in choices.choices(list(INPUTS), k=6):
                operands = [choices.choice([*known, choices.choice(SPECIAL)]) for _ in range(INPUTS[name])]
                operands[choices.randrange(INPUTS[name])] = choices.choice([known[-1], known[-1], known[0]])
                known.append(run(torch.Tensor, name, *operands))
            return known[-1], known[0].add_(known[-3])

        fused = []
        assert "fused_map" in torch.compiler.explain(lambda: fused.extend(chain()))  # noqa: B023
        for ours, theirs in zip(fused, chain(), strict=True):
            assert (
                ours.nan_to_num(7, np.inf, -np.inf).numpy().tobytes()
                == theirs.nan_to_num(7, np.inf, -np.inf).numpy().tobytes()
            )
