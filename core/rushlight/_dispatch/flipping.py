"""Storages that show the conjugates or the negatives of another's elements, as `conj()` and `conj().imag` need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from rushlight._base import layout
from rushlight._base.dtypes import DType
from rushlight._dispatch.array import Array, Input, Owned, Storage, allocate, restride
from rushlight._dispatch.interpreters import Owner, Purpose, T, access
from rushlight._dispatch.planning import plan_write
from rushlight._dispatch.replay import Plan
from rushlight.plugin._call import Spec, contiguous_spec

Flip = Literal["conj", "neg"]
"""A kernel that undoes itself."""


def flip_of(storage: Storage) -> Flip | None:
    """What a storage does to the elements of its memory, if anything."""
    return storage.owner.kernel if isinstance(storage.owner, Flipped) else None


def flipped(storage: Storage, kernel: Flip | None) -> Storage:
    """The storage, with one more flip."""
    if kernel is None:
        return storage
    return storage.owner.memory if isinstance(storage.owner, Flipped) else Owned(Flipped(storage, kernel))


class Flipped(Owner):
    """Kernels read a flipped copy. They write to the memory while that is flipped in place."""

    rank = 1

    def __init__(self, memory: Storage, kernel: Flip) -> None:
        super().__init__(memory)
        self.kernel: Flip = kernel

    def reinterprets(self, dtype: DType) -> bool:
        return False

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        call = plan.call
        read = [
            self._resolved(each, spec) if self.owns(each) else each  # type: ignore[arg-type]
            for each, spec in zip(inputs, call.inputs, strict=True)
        ]
        written = [self._reach(each, spec) for each, spec in zip(outputs, call.outputs, strict=True) if self.owns(each)]
        for each in written:
            self._flip(each, each)
        try:
            plan.launch([self.beneath(each) if self.owns(each) else each for each in outputs], read)
        finally:
            for each in written:
                self._flip(each, each)

    def access(self, purpose: Purpose, array: Array, proceed: Callable[[Array], T]) -> T:
        if purpose in ("share", "upload"):
            bit = "conjugate" if self.kernel == "conj" else "negative"
            raise RuntimeError(
                f"Can't share the memory of a Tensor that has {bit} bit set. Use tensor.resolve_{self.kernel}() first."
            )
        return access(
            purpose, self.beneath(array) if purpose == "address" else self._resolved(array, array._spec), proceed
        )

    def _reach(self, array: Array, spec: Spec) -> Array:
        """A window on the memory that has each element of a layout once; with the gaps, if some are repeated."""
        core = layout.unexpanded(spec.shape, spec.strides)
        geometry = (core, spec.strides) if layout.is_disjoint(core, spec.strides) else ((spec.span,), (1,))
        return restride(Array, self.beneath(array), *geometry)

    def _resolved(self, array: Array, spec: Spec) -> Array:
        source, copy = self._reach(array, spec), allocate(Array, contiguous_spec(spec.device, spec.dtype, (spec.span,)))
        self._flip(restride(Array, copy, source._spec.shape, source._spec.strides), source)
        return restride(Array, copy, spec.shape, spec.strides)

    def _flip(self, target: Array, source: Array) -> None:
        plan_write(self.kernel, source._spec.dtype, target._spec, (source._spec,)).write(target, source)
