"""The device's memory, and the choice of a kernel for each call.

NumPy stands in for the hardware. rushlight never looks inside a storage, so yours can be a pointer,
a buffer object or a handle from a driver: data only travels through `upload` and `download`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.plugin import COMPLEXES, DTYPES, HALVES, Backend, Call, DType, Launch, Scalar, Spec
from rushlight_example.kernels import KERNELS, Array

# Named one by one, because a later rushlight may know dtypes that the kernels do not.
STORED = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


class ExampleBackend(Backend[Array]):
    """The four required methods. `Backend` has defaults for the rest, such as `synchronize` and `device_count`."""

    contract = 1

    # Only bool, int32, float32 and the `index_dtype` (int64 by default) are required.
    dtypes = frozenset(dtype for dtype in DTYPES if dtype.name in STORED.split())

    def describe(self) -> str:
        return f"simulated on NumPy {np.__version__}"

    def allocate(self, dtype: DType, count: int) -> Array:
        return np.empty(count, dtype.numpy)

    def upload(self, storage: Array, offset: int, values: Array) -> None:
        storage[offset : offset + values.size] = values

    def download(self, storage: Array, offset: int, count: int) -> Array:
        return storage[offset : offset + count].copy()

    def prepare(self, call: Call) -> Launch | None:
        """Called once for each combination of kernel, dtypes, shapes and strides: the place to compile or tune."""
        kernel = KERNELS.get(call.kernel.name)
        if kernel is None or not _supported(call):
            return None
        viewers = [_viewer(operand) for operand in call.outputs + call.inputs]

        # Overflow and NaN are results like any other, and no cause for a warning.
        @np.errstate(all="ignore")
        def launch(*arguments: Any) -> None:
            """Called each time that the op runs, with a storage and an offset for each operand, outputs first."""
            pairs = zip(viewers, arguments[::2], arguments[1::2], strict=True)
            kernel(*[view(storage, offset) for view, storage, offset in pairs], **call.attributes)

        return launch


def _supported(call: Call) -> bool:
    """Whether the kernels take the call as it is. If not, rushlight offers it again in a plainer form.

    The least that a backend can accept is `call.uniform and call.contiguous` on 32-bit and 64-bit
    types, and any layout for `copy`, `take` and `put`. This one takes strides and scalars everywhere,
    which saves a copy of each such operand.
    """
    if call.kernel.name == "copy":
        return True
    if any(given.dtype is not wanted for given, wanted in zip(call.inputs, call.input_dtypes, strict=True)):
        return False
    # rushlight widens the half types to float32, and does complex arithmetic on the host.
    return call.kernel.addresses or call.dtype not in HALVES | COMPLEXES


def _viewer(operand: Spec | Scalar) -> Callable[[Any, int], Array]:
    """A function from a storage and an offset, or from a number and 0, to the operand's elements."""
    dtype = operand.dtype.numpy
    if isinstance(operand, Scalar):
        return lambda number, _: np.array(number, dtype)
    # Offsets and strides count elements, and NumPy's count bytes. That of a dimension of size 1 means nothing.
    shape, size = operand.shape, dtype.itemsize
    strides = [stride * size if length > 1 else 0 for length, stride in zip(shape, operand.strides, strict=True)]
    return lambda storage, offset: np.ndarray(shape, dtype, storage.view(np.uint8), offset * size, strides)
