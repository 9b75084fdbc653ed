"""`vmap` below autograd. Every kernel maps over its leading dimensions, so one rule batches them all.

A batched storage shows one sample of its memory. Ops and views see only that, and each launch gets a dimension in front
for each level, along which an operand that is not batched has stride 0.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._base import layout
from rushlight._base.dtypes import DType
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize
from rushlight._base.scopes import Undo
from rushlight._dispatch.array import (
    Alias,
    Array,
    ArrayT,
    Input,
    Linked,
    Owned,
    Storage,
    allocate,
    clock,
    restride,
    wrap,
)
from rushlight._dispatch.flipping import Flipped, flip_of, flipped
from rushlight._dispatch.interpreters import Interpreter, Owner, Purpose, T, access, draw, thread
from rushlight._dispatch.planning import check_target, planner
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import write
from rushlight.plugin._call import Call, Scalar, Spec, contiguous_spec, intern_spec

Batch = tuple["Level", ...]
"""Levels, outermost first."""

_SEPARABLE = {"matmul": "mn", "addmm": "mn", "conv": "n", "conv_transpose": "n"}
"""Core dimensions that a kernel only maps over. A batch that joins one makes a large product of many small ones."""

_size, _started = operator.attrgetter("size"), operator.attrgetter("started")


class Level(Interpreter):
    """One call of `vmap`. It is on the thread only to see the random draws."""

    def __init__(self, size: int, randomness: str) -> None:
        self.size, self.randomness, self.is_open = size, randomness, True
        clock[0] += 1
        self.started = clock[0]

    def draw(self, sample: Callable[[int], Array], count: int) -> Array:
        if self.randomness == "error":
            raise RuntimeError(
                "vmap: called random operation while in randomness error mode. Please either use the 'same' or "
                "'different' randomness flags on vmap or perform the randomness operation out of vmap"
            )
        if self.randomness == "same":
            return draw(sample, count)
        flat = draw(sample, self.size * count)
        samples = entered(type(flat), restride(Array, flat, (self.size, count), (count, 1)), self, 0)
        storage = Storage(None, samples._spec)
        storage.owner, samples._storage = samples._storage.owner, storage
        return samples

    def _begin(self) -> Undo:
        return thread.push(self, quiet=True)


def batch_of(storage: Storage) -> Batch:
    """The levels along which a storage's elements differ."""
    owner = storage.owner
    if isinstance(owner, Flipped):
        owner = owner.memory.owner
    return owner.batch if isinstance(owner, Batched) else ()


def entered(cls: type[ArrayT], array: Array, level: Level, dim: int) -> ArrayT:
    """The array as a batch of its slices along a dimension."""
    spec, storage = array._spec, array._storage
    steps = {**_steps(storage), level: spec.strides[dim] * spec.dtype.itemsize}
    shape, strides = spec.shape[:dim] + spec.shape[dim + 1 :], spec.strides[:dim] + spec.strides[dim + 1 :]
    return wrap(
        cls, _rebatched(storage, spec.dtype, steps), intern_spec(spec.device, spec.dtype, shape, strides), array._offset
    )


def left(cls: type[ArrayT], array: Array, level: Level, dim: int) -> ArrayT:
    """The samples of a level, side by side along a new dimension."""
    spec, steps = array._spec, _steps(array._storage)
    stride = steps.pop(level, 0) // spec.dtype.itemsize
    shape, strides = (
        (*spec.shape[:dim], level.size, *spec.shape[dim:]),
        (*spec.strides[:dim], stride, *spec.strides[dim:]),
    )
    return wrap(
        cls,
        _rebatched(array._storage, spec.dtype, steps),
        intern_spec(spec.device, spec.dtype, shape, strides),
        array._offset,
    )


def _steps(storage: Storage) -> dict[Level, int]:
    owner = flipped(storage, flip_of(storage)).owner
    return dict(zip(owner.batch, owner.steps, strict=True)) if isinstance(owner, Batched) else {}


def _rebatched(storage: Storage, dtype: DType, steps: dict[Level, int]) -> Storage:
    if flip := flip_of(storage):
        return flipped(_rebatched(flipped(storage, flip), dtype, steps), flip)
    memory: Any = storage.owner.memory.reinterpreted(dtype) if isinstance(storage.owner, Batched) else storage
    batch = tuple(sorted(steps, key=_started))
    return (
        _Sample(Batched(memory, batch, tuple(map(steps.__getitem__, batch))), storage)
        if batch
        else Linked(memory, storage)
    )


class _Sample(Owned):
    """It ends where the memory does for the last sample, so that a window which fits it fits them all."""

    __slots__ = ()

    owner: Batched

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        whole, steps = self.origin.spec, zip(self.owner.batch, self.owner.steps, strict=True)
        last = sum(max(level.size - 1, 0) * step for level, step in steps) // whole.dtype.itemsize
        return contiguous_spec(whole.device, whole.dtype, (max(whole.numel - last, 0),))


class Batched(Owner):
    """The owner of a storage whose elements differ from sample to sample."""

    def __init__(self, memory: Storage, batch: Batch, steps: Shape) -> None:
        self.memory, self.batch = memory, batch
        self.steps = steps
        """For each level, the bytes from one sample to the next."""

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        fresh, batch = plan.call.fresh, self.batch
        operands: list[Any] = list(inputs) if fresh else [*outputs, *inputs]
        for each in operands:
            if isinstance(each, Array) and type(owner := each._storage.owner) is Batched and owner.batch != batch:
                batch = tuple(sorted({*batch, *owner.batch}, key=_started))
        for output in () if fresh else outputs:
            if batch_of(output._storage) != batch:
                _widen(output._storage, batch)
        steps: list[Shape | None] = [None] * len(operands)
        for at, each in enumerate(operands):
            if isinstance(each, Array) and type(owner := each._storage.owner) is Batched:
                operands[at] = owner.beneath(each)
                steps[at] = (
                    owner.steps
                    if owner.batch == batch
                    else tuple(_steps(each._storage).get(level, 0) for level in batch)
                )
        whole, new_steps = _batched_plan(plan, tuple(map(_size, batch)), *steps)
        if not fresh:
            whole.write(*operands)
            return
        results = [whole.run(Array, *operands)] if len(outputs) == 1 else whole.run_many(Array, *operands)
        for output, result, own_steps in zip(outputs, results, new_steps, strict=True):
            output._storage.handle, output._storage.owner = None, Batched(result._storage, batch, own_steps)

    def access(self, purpose: Purpose, array: Array, proceed: Callable[[Array], T]) -> T:
        if purpose not in ("check", "move"):
            raise RuntimeError(
                "vmap: It looks like you're calling .item() on a Tensor, using it in data-dependent control flow, "
                "or calling an op such as nonzero() whose shape depends on its values. Those differ from sample to "
                "sample, so there is no one answer. Use torch.where(), or do it outside vmap."
            )
        for level in reversed(self.batch):
            array = left(Array, array, level, 0)
        result: Any = access(purpose, array, proceed)
        for level in self.batch if purpose == "move" else ():
            result = entered(type(result), result, level, 0)
        return result  # type: ignore[no-any-return]


def _widen(storage: Storage, levels: Batch) -> None:
    """Give each sample its own copy of a storage that was made for the batch."""
    while isinstance(storage, Alias) and not isinstance(storage, Owned):
        storage = storage.origin
    old, spec = batch_of(storage), storage.spec
    is_own = not isinstance(storage, Owned) and storage.shared is not True and isinstance(storage.owner, Batched | None)
    if not is_own or any(storage.born < level.started for level in levels if level not in old):
        raise RuntimeError(
            "vmap: inplace arithmetic(self, *extra_args) is not possible because `self` is not being vmapped over, "
            "but what is written to it differs from sample to sample. Use the op that is not in-place, or make the "
            "tensor from a batched one, as by x.new_zeros()."
        )
    samples = wrap(Array, storage, contiguous_spec(spec.device, spec.dtype, (spec.numel,)))
    for level in reversed(levels):
        samples = left(Array, samples, level, 0)
    whole = allocate(Array, _stacked(spec, tuple(map(_size, levels))))
    write("copy", whole, samples)
    storage.handle, storage.owner = None, Batched(whole._storage, levels, _outer_steps(whole._spec))


def _stacked(sample: Spec, sizes: Shape) -> Spec:
    return contiguous_spec(sample.device, sample.dtype, (*sizes, sample.numel))


def _outer_steps(stack: Spec) -> Shape:
    return tuple([stride * stack.dtype.itemsize for stride in stack.strides[:-1]])


@memoize
def _batched_plan(plan: Plan, sizes: Shape, *given: Shape | None) -> tuple[Plan, list[Shape]]:
    """That of the whole batch, from the steps of the operands that exist; and the steps of its new outputs."""
    call, count = plan.call, len(plan.call.outputs)
    results = tuple(_stacked(each, sizes) for each in call.outputs if call.fresh)
    new_steps = list(map(_outer_steps, results))
    specs: list[Any] = [
        each if isinstance(each, Scalar) else _prefixed(each, sizes, steps or (0,) * len(sizes))
        for each, steps in zip(call.outputs + call.inputs, [*new_steps, *given], strict=True)
    ]
    for output in () if call.kernel.updates else specs[:count]:
        check_target(output, output.shape)
    for name in _SEPARABLE.get(call.kernel.name, ""):
        specs = _folded(call, specs, name)
    whole = Call(call.kernel, call.dtype, tuple(specs[:count]), tuple(specs[count:]), call.attributes, fresh=call.fresh)
    return planner(call.kernel.name, call.dtype, specs[0].device).plan(whole, results), new_steps


def _prefixed(spec: Spec, sizes: Shape, steps: Shape) -> Spec:
    strides = tuple(step // spec.dtype.itemsize for step in steps)
    return intern_spec(spec.device, spec.dtype, sizes + spec.shape, strides + spec.strides)


def _folded(call: Call, specs: list[Spec], name: str) -> list[Spec]:
    """The operands, with every batch dimension joined to a core dimension that it can be."""
    cores = [each.core for each in call.kernel.outputs + call.kernel.inputs]
    for dim in reversed(range(len(specs[0].shape) - len(cores[0]))):
        joined = [
            _joined(spec, dim, core.index(name) - len(core) if name in core else None)
            for spec, core in zip(specs, cores, strict=True)
        ]
        specs = list(filter(None, joined)) if all(joined) else specs
    return specs


def _joined(spec: Spec, dim: int, into: int | None) -> Spec | None:
    shape, strides = list(spec.shape), list(spec.strides)
    size, stride = shape.pop(dim), strides.pop(dim)
    if into is None and stride and size > 1:
        return None
    if into is not None:
        if len(runs := layout.coalesce((size, shape[into]), (stride, strides[into]))) > 1:
            return None
        shape[into], strides[into] = size * shape[into], runs[0][1] if runs else 1
    return intern_spec(spec.device, spec.dtype, tuple(shape), tuple(strides))
