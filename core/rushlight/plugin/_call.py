"""What a backend is asked to prepare: a kernel, and the layouts of its operands."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, final

from rushlight._base import layout
from rushlight._base.dtypes import DType
from rushlight._base.layout import Shape
from rushlight._base.memo import memoize, witness

if TYPE_CHECKING:
    from rushlight.plugin._device import Device
    from rushlight.plugin._kernel import Kernel


@final
class Spec:
    """All that is known of a tensor apart from its storage and offset. Immutable; compare it by its fields.

    Strides count elements. They may be 0, and are never negative. That of a dimension of size 1 means nothing.
    """

    __slots__ = ("device", "dtype", "numel", "shape", "strides")

    def __init__(self, device: Device, dtype: DType, shape: Shape, strides: Shape) -> None:
        self.device: Final = device
        self.dtype: Final = dtype
        self.shape: Final = shape
        self.strides: Final = strides
        self.numel: Final = layout.check_shape(shape)

    @property
    def contiguous(self) -> bool:
        """Whether the elements lie in row-major order without gaps."""
        return layout.is_contiguous(self.shape, self.strides)

    @property
    def span(self) -> int:
        """How many elements of storage lie from the first element to the last, both included."""
        return layout.span(self.shape, self.strides)

    def __repr__(self) -> str:
        return f"Spec({str(self.device)!r}, {self.dtype.name}, shape={self.shape}, strides={self.strides})"


@final
class Scalar:
    """An input that is one Python number, given at each launch, in place of a whole batch.

    The number is a bool, int, float or complex, as `dtype` says. An int is in the dtype's range; a
    float is still to be rounded to it. Where T is a half type `dtype` is float32, and the scalar is
    not rounded any further.
    """

    __slots__ = ("dtype",)

    def __init__(self, dtype: DType) -> None:
        self.dtype: Final = dtype

    def __repr__(self) -> str:
        return f"Scalar({self.dtype.name})"


@final
class Call:
    """One kernel on operands of known layouts.

    Operands arrive broadcast to the same batch shape, and none is empty. An input whose dtype is not
    that of its role is first converted, as by `copy`. Half types then compute in float32 and round
    once. Outputs have the dtypes of their roles. Unless the kernel `updates` them, they do not overlap
    themselves. They overlap no input, except that an elementwise output may be exactly one of them.
    """

    __slots__ = ("attributes", "dtype", "fresh", "inputs", "kernel", "outputs")

    def __init__(
        self,
        kernel: Kernel,
        dtype: DType,
        outputs: tuple[Spec, ...],
        inputs: tuple[Spec | Scalar, ...],
        attributes: Mapping[str, Any],
        fresh: bool,
    ) -> None:
        self.kernel: Final = kernel
        self.dtype: Final = dtype
        """The T of the kernel's signature."""
        self.outputs: Final = outputs
        self.inputs: Final = inputs
        self.attributes: Final = attributes
        self.fresh: Final = fresh
        """Whether each output fills a new storage, from offset 0, that nothing else refers to yet."""

    @property
    def input_dtypes(self) -> tuple[DType, ...]:
        """The dtypes that the inputs' roles stand for."""
        index_dtype = self.outputs[0].device._backend.index_dtype
        return tuple(operand.dtype(self.dtype, index_dtype) for operand in self.kernel.inputs)

    @property
    def uniform(self) -> bool:
        """Whether no input is a scalar or needs converting."""
        pairs = zip(self.inputs, self.input_dtypes, strict=True)
        return all(isinstance(given, Spec) and given.dtype is dtype for given, dtype in pairs)

    @property
    def contiguous(self) -> bool:
        """Whether every operand but the scalars is row-major without gaps."""
        return all(isinstance(each, Scalar) or each.contiguous for each in self.outputs + self.inputs)

    def bind(self, arguments: Sequence[Any]) -> Iterator[tuple[Any, int, Any]]:
        """Pair a launch's arguments with the operands, outputs first: (storage or number, offset, Spec or Scalar)."""
        return zip(arguments[::2], arguments[1::2], self.outputs + self.inputs, strict=True)

    def __repr__(self) -> str:
        attributes = "".join(f", {name}={value!r}" for name, value in self.attributes.items())
        return f"<call {self.kernel.name}[{self.dtype.name}] {self.inputs} -> {self.outputs}{attributes}>"


@memoize
def intern_spec(device: Device, dtype: DType, shape: Shape, strides: Shape) -> Spec:
    """A spec that equal ones share for a while, as plans are keyed on their identity. Nothing else relies on that."""
    witness(shape + strides)
    return Spec(device, dtype, shape, strides)


@memoize
def contiguous_spec(device: Device, dtype: DType, shape: Shape) -> Spec:
    """The interned row-major spec of a shape."""
    return intern_spec(device, dtype, shape, layout.contiguous_strides(shape))
