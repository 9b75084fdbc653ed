"""`out=`: how a finished result gets into the tensors that the caller names."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

from rushlight._autograd.recording import recording, requires_grad
from rushlight._base.dtypes import DType
from rushlight._base.promotion import can_cast
from rushlight._dispatch.planning import same_device
from rushlight._dispatch.running import write
from rushlight._tensor import Tensor

Out = bool | Literal["sets dtype"] | Callable[[str, Tensor, Tensor, Sequence[Any]], None]
"""Whether an op takes `out=`; or, if it is strict about that, a check of `(name, out, result, arguments)`.

With "sets dtype", the dtype of `out` is the default of the op's keyword `dtype`, and so what it accumulates in.
"""


def check_cast(result: DType, target: DType) -> None:
    """Refuse to write a result to a tensor of a lower category."""
    if not can_cast(result, target):
        raise RuntimeError(f"result type {result.name} can't be cast to the desired output type {target.name}")


def stored(name: str, rule: Out, result: Any, out: Any, arguments: Sequence[Any]) -> Any:
    """`out`, resized and filled with the result."""
    if callable(rule):
        several = isinstance(result, tuple) and isinstance(out, (tuple, list))
        for target, part in zip(out, result, strict=False) if several else [(out, result)]:
            if isinstance(target, Tensor):
                rule(name, target, part, arguments)
    return _stored(name, result, out)


def _stored(name: str, result: Any, out: Any) -> Any:
    """`out`, resized and filled with the result."""
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{name}(): argument 'out' must be a tuple of {len(result)} Tensors")
        return type(result)(_stored(name, part, target) for part, target in zip(result, out, strict=True))
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}(): argument 'out' must be Tensor, not {type(out).__name__}")
    if result._grad_fn is not None or recording(out):
        raise RuntimeError(
            f"{name}(): functions with out=... arguments don't support automatic differentiation, but one of the "
            "arguments requires grad."
        )
    check_cast(result._spec.dtype, out._spec.dtype)
    same_device((result._spec.device, out._spec.device))
    if out._spec.shape != result._spec.shape:
        if out._spec.numel:
            shapes = f"{list(out._spec.shape)} to {list(result._spec.shape)}"
            warnings.warn(f"{name}(): an output with one or more elements was resized, from {shapes}", stacklevel=3)
        out.resize_(result._spec.shape)
    write("copy", out, result)
    return out.requires_grad_() if requires_grad(result) and result._base is None else out
