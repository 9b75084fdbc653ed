"""Complex numbers from and to their parts."""

from __future__ import annotations

from rushlight._base.dtypes import float32, float64
from rushlight._define import attribute, differentiable, elementwise, function, named, op
from rushlight._define.arguments import require_same_dtype
from rushlight._dispatch.flipping import flip_of
from rushlight._dispatch.running import run
from rushlight._ops.indexing.overlaps import exact_out
from rushlight._ops.shapes.reinterpreting import flipped_view, view_as_real
from rushlight._tensor import Operand, Tensor


@elementwise("conj", gradient=lambda grad: conj(grad), grad_fn="ConjPhysicalBackward0", holomorphic=False)
def _conjugated(input: Tensor) -> Tensor: ...


@op
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugates. A real tensor is returned as it is."""
    return flipped_view(input, "conj") if input._spec.dtype.is_complex else input


@op(inplace=True, out="lossless")
def conj_physical(input: Tensor) -> Tensor:
    """A copy of what `conj` shows. A real tensor is returned as it is."""
    return _conjugated(input) if input._spec.dtype.is_complex else input


@op
def is_conj(input: Tensor) -> bool:
    """Whether the tensor shows the conjugates of what its memory holds."""
    return flip_of(input._storage) == "conj"


@op
def is_neg(input: Tensor) -> bool:
    """Whether the tensor shows the negatives of what its memory holds, as `conj().imag` does."""
    return flip_of(input._storage) == "neg"


@op
def resolve_conj(input: Tensor) -> Tensor:
    """A copy if `is_conj`, and otherwise the tensor itself."""
    return input.clone() if is_conj(input) else input


@op
def resolve_neg(input: Tensor) -> Tensor:
    """A copy if `is_neg`, and otherwise the tensor itself."""
    return input.clone() if is_neg(input) else input


@function(out=exact_out)
@differentiable("ComplexBackward0", real=lambda grad: _real(grad), imag=lambda grad: _imag(grad))
def _complex(real: Tensor, imag: Tensor) -> Tensor:
    """The complex numbers with these parts."""
    require_same_dtype("complex", real=real, imag=imag)
    if real._spec.dtype not in (float32, float64):
        raise RuntimeError(f"Expected both inputs to be Float or Double tensors but got {real._spec.dtype}")
    return run(Tensor, "complex", real, imag, dtype=real._spec.dtype.to_complex())


@function(out=exact_out)
def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers with these magnitudes and arguments."""
    require_same_dtype("polar", abs=abs, angle=angle)
    if not abs._spec.dtype.is_floating_point:
        raise RuntimeError(f"Expected both inputs to be Float or Double tensors but got {abs._spec.dtype}")
    return named("PolarBackward0", _complex(abs * angle.cos(), abs * angle.sin()))


@differentiable("ImagBackward0", input=lambda grad: _complex(grad.new_zeros(()), grad))
def _copy_of_imag(input: Tensor) -> Tensor:
    return run(Tensor, "imag", input)


def _part(input: Tensor, position: int) -> Tensor:
    if not is_conj(input):
        return view_as_real(input).select(-1, position)
    return flipped_view(_part(conj(input), position), "neg" if position else None)


def _has_views(input: Tensor) -> bool:
    return input._storage.root.reinterpreted(input._spec.dtype.to_real()) is not None


@function
def _real(input: Tensor) -> Tensor:
    """A view of the real parts; a copy, on a device that cannot reinterpret its storage."""
    if not input._spec.dtype.is_complex:
        return input
    return _part(input, 0) if _has_views(input) else input.to(input._spec.dtype.to_real())


@function
def _imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts; a copy, on a device that cannot reinterpret its storage."""
    if not input._spec.dtype.is_complex:
        raise RuntimeError(f"imag is not implemented for tensors with non-complex dtypes, such as {input._spec.dtype}")
    return _part(input, 1) if _has_views(input) else _copy_of_imag(input)


def _set_real(input: Tensor, value: Operand) -> None:
    (_part(input, 0) if input._spec.dtype.is_complex else input).copy_(value)


def _set_imag(input: Tensor, value: Operand) -> None:
    _part(input, 1).copy_(value)


attribute(_real, _set_real, op=True)
attribute(_imag, _set_imag, op=True)
