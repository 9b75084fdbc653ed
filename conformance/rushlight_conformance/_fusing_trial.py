"""Holds a backend's `fused_map` to the bits that its own kernels give, one step at a time."""

from __future__ import annotations

from random import Random
from typing import Any, NamedTuple

import numpy as np

import rushlight as torch
from rushlight._base.dtypes import INTEGERS, DType, compute_dtype
from rushlight._dispatch.planning import plan
from rushlight._tensor import Tensor
from rushlight.plugin import KERNELS, Kernel, Scalar, Spec, Step
from rushlight.plugin._device import resolve
from rushlight.plugin._fused import fused_call, is_step
from rushlight_conformance._case import DTYPES_BY_NAME
from rushlight_conformance._tolerance import Mismatch

_SHAPES = (1, 1), (3, 5), (2, 1030), (67, 45), (190, 257)
_SPECIAL = 0.0, -0.0, 1.0, np.inf, -np.inf, np.nan
_ARRAYS, _SCALARS = 4, 3
_ATTEMPTS = 20  # for each step, at one that the backend has a kernel for


class Chain(NamedTuple):
    """Random steps, mostly of one dtype. A shorter chain of the same seed is the start of a longer one."""

    dtype: str
    seed: str
    length: int


def run(device: str, chain: Chain) -> bool:
    """Whether the backend takes the chain. Raises Mismatch if it then gets it wrong."""
    random, backend, main = Random(chain.seed), resolve(device)._backend, DTYPES_BY_NAME[chain.dtype]
    others = [each for each in DTYPES_BY_NAME.values() if each in backend.dtypes and not each.is_complex]
    shape, in_place = random.choice(_SHAPES), random.random() < 0.5
    dtypes = [main, main, main, random.choice(others)]
    arrays = [_array(random, device, dtype, shape, may_repeat=at > 0) for at, dtype in enumerate(dtypes)]
    numbers = [compute_dtype(main).numpy.type(random.uniform(0, 3)).item() for _ in range(_SCALARS)]
    values: list[Any] = [*arrays, *numbers]
    steps: list[Step] = []
    for _ in range(_ATTEMPTS * chain.length):
        if len(steps) == chain.length:
            break
        if step := _step(random, main if random.random() < 0.8 else random.choice(others), main, values):
            operands = [values[at] for at in step.inputs]
            found = plan(step.kernel.name, step.dtype, tuple(getattr(each, "_spec", None) for each in operands))
            if found.route == "native":
                values.append(found.run(Tensor, *operands))
                steps.append(step)
    if not steps:
        return False

    results = list(range(len(values) - 1, _ARRAYS + _SCALARS - 1, -3))[:3]
    outputs = [torch.empty(shape, dtype=values[at].dtype, device=device) for at in results]
    if in_place and outputs[-1].dtype is main:
        outputs[-1] = arrays[0]
    inputs: list[Spec | Scalar] = [*(each._spec for each in arrays), *[Scalar(compute_dtype(main))] * _SCALARS]
    launch = backend.prepare(fused_call([each._spec for each in outputs], inputs, steps, results))
    if launch is None:
        return False
    pairs = [(each._storage.handle, each._offset) for each in outputs + arrays] + [(each, 0) for each in numbers]
    launch(*[item for pair in pairs for item in pair])
    for output, at in zip(outputs, results, strict=True):
        for got, expected in _differences(output, values[at]):
            listing = "; ".join(f"{each.kernel.name}[{each.dtype.name}]{list(each.inputs)}" for each in steps)
            raise Mismatch(f"value {at} holds {got!r}, but {expected!r} when its steps run one by one: {listing}")
    return True


def snippet(chain: Chain, device: str) -> str:
    """A script that fails as the chain does."""
    return f"from {__name__} import Chain, run\n\nrun({device!r}, {chain!r})\n"


def _array(random: Random, device: str, dtype: DType, shape: tuple[int, int], *, may_repeat: bool) -> Tensor:
    """At an offset; and plain, transposed, with gaps or broadcast."""
    generator, (rows, columns) = np.random.default_rng(random.randrange(2**32)), shape
    values = generator.normal(size=2 * rows * columns + 1) * 3
    if dtype.is_floating_point:
        values[generator.integers(len(values), size=len(values) // 16)] = random.choice(_SPECIAL)
    else:
        values = values.astype(np.int64)
    layouts = [(columns, 1)] * 3 + [(1, rows), (2 * columns, 2)] + [(0, 1), (1, 0), (0, 0)] * may_repeat
    return torch.tensor(values, device="numpy").to(dtype).to(device).as_strided(shape, random.choice(layouts), 1)


def _step(random: Random, dtype: DType, main: DType, values: list[Any]) -> Step | None:
    """One whose first input is a recent array, and whose result is specified, unless the draw fails."""
    kernel: Kernel = random.choice([each for each in KERNELS.values() if is_step(each, dtype)])
    recent = random.choice([at for at, each in enumerate(values) if isinstance(each, Tensor)][-4:])
    step = Step(kernel, dtype, (recent, *(random.randrange(len(values)) for _ in kernel.inputs[1:])))
    if kernel.name in ("signbit", "copysign") and max(step.inputs) >= _ARRAYS + _SCALARS:
        return None  # a NaN that was computed may have either sign
    for at, role in zip(step.inputs, step.input_dtypes, strict=True):
        if not isinstance(values[at], Tensor):
            if compute_dtype(role) is not compute_dtype(main):
                return None
        elif role in INTEGERS and values[at].dtype.is_floating_point:
            return None
    return None if kernel.expects and not dtype.is_floating_point else step


def _differences(got: Tensor, expected: Tensor) -> list[tuple[Any, Any]]:
    """The first, if there is one. NaNs are alike, and zeros of two signs are not."""
    ours, theirs = (np.array(each.tolist()) for each in (got, expected))
    if ours.dtype.kind == "f":
        same = ((ours == theirs) & (np.signbit(ours) == np.signbit(theirs))) | (np.isnan(ours) & np.isnan(theirs))
    else:
        same = ours == theirs
    return list(zip(ours[~same][:1].tolist(), theirs[~same][:1].tolist(), strict=True))
