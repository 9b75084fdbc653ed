"""The private operators that libraries call without first asking whether they exist."""

from __future__ import annotations

import rushlight as torch
from rushlight._tensor import Tensor

__all__ = """_convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _log_softmax_backward_data
_shape_as_tensor _softmax_backward_data""".split()


def _shape_as_tensor(input: Tensor) -> Tensor:
    return torch.tensor(input.shape, dtype=torch.int64, device="cpu")


def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _log_softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
    return (grad_output - output.exp() * grad_output.sum(dim, keepdim=True)).to(input_dtype)


def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """Where each row starts among sorted row numbers."""
    return torch.searchsorted(input, torch.arange(size + 1, device=input.device), out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each element."""
    pair = [torch.repeat_interleave(crow_indices.diff()), col_indices]
    return torch.stack(pair[::-1] if transpose else pair).to(torch.int32 if out_int32 else torch.int64)
