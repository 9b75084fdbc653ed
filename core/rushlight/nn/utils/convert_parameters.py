"""Parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

import rushlight as torch
from rushlight._tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all parameters in a row. Gradients flow through it."""
    return torch.cat([each.reshape(-1) for each in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a window on its stretch of a vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected torch.Tensor, but got: {torch.typename(vec)}")
    parameters = list(parameters)
    sizes = [each.numel() for each in parameters]
    if len(vec) < sum(sizes):
        raise RuntimeError(f"the parameters have {sum(sizes)} elements, but the vector has only {len(vec)}")
    for parameter, part in zip(parameters, vec[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view_as(parameter)
