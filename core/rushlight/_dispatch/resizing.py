"""Gives a storage other memory, which every tensor over it follows, even one that it has become too small for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight._dispatch.array import Array, Input, Storage, allocate, wrap
from rushlight._dispatch.interpreters import Owner, Purpose, T, access
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.running import write
from rushlight.plugin._call import Spec, contiguous_spec


def resize(storage: Storage, nbytes: int) -> None:
    """Make a storage hold so many bytes, or else whole elements. It keeps those that fit."""
    root = storage.root
    spec, owner = root.spec, root.owner
    if (count := -(-nbytes // spec.dtype.itemsize)) == spec.numel:
        return
    if root.shared is True or not isinstance(owner, _Shrunk | None):
        raise RuntimeError(
            f"Trying to resize storage that is not resizable, from {spec.numel} to {count} elements: its memory is "
            "shared, as with NumPy. Resize a clone() instead."
        )
    memory = allocate(Array, contiguous_spec(spec.device, spec.dtype, (count,)))._storage
    kept = contiguous_spec(spec.device, spec.dtype, (min(count, spec.numel),))
    write("copy", wrap(Array, memory, kept), wrap(Array, root, kept))
    largest, root.spec = owner.largest if owner else spec.numel, memory.spec
    root.handle, root.owner = (None, _Shrunk(memory, largest)) if count < largest else (memory.handle, None)


def reserve(storage: Storage, count: int) -> None:
    """Make a storage hold at least `count` elements."""
    if count > storage.spec.numel:
        resize(storage, count * storage.spec.dtype.itemsize)


class _Shrunk(Owner):
    """Checks every window against the memory, until that is as large again as it has ever been."""

    def __init__(self, memory: Storage, largest: int) -> None:
        super().__init__(memory)
        self.largest = largest

    def launch(self, plan: Plan, outputs: Sequence[Array], inputs: Sequence[Input]) -> None:
        pairs = zip((*outputs, *inputs), plan.call.outputs + plan.call.inputs, strict=True)
        plan.write(*[self._checked(each, spec) if self.owns(each) else each for each, spec in pairs])  # type: ignore[arg-type]

    def access(self, purpose: Purpose, array: Array, proceed: Callable[[Array], T]) -> T:
        window = self.beneath(array) if purpose == "address" else self._checked(array, array._spec)
        result = access(purpose, window, proceed)
        array._storage.shared = self.memory.shared is True or array._storage.shared
        return result

    def _checked(self, array: Array, spec: Spec) -> Array:
        window = self.beneath(array)
        if spec.numel and (needed := array._offset + spec.span) > (held := window._storage.spec.numel):
            raise RuntimeError(
                f"a tensor of shape {list(spec.shape)} needs {needed} elements of its storage, which has been resized "
                f"to {held}: its data is not allocated"
            )
        return window
