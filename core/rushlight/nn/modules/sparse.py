"""Tables of vectors that are looked up by number."""

from __future__ import annotations

from typing import Any, Self

from rushlight._ops.creation.allocation import empty
from rushlight._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.functional._embedding import padding_row
from rushlight.nn.modules._settings import printed
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]

_LOOKUP_OPTIONS = "padding_idx", "max_norm", "norm_type", "scale_grad_by_freq", "sparse"


class _Table(Module):
    num_embeddings: int
    embedding_dim: int

    def _allocate(self, given: Tensor | None, padding_idx: int | None, device: Any, dtype: Any, freeze: bool) -> None:
        shape = self.num_embeddings, self.embedding_dim
        self.padding_idx = padding_row(padding_idx, shape[0])
        if given is not None and given.shape != shape:
            raise AssertionError(
                f"Shape of weight, {list(given.shape)}, does not match num_embeddings and embedding_dim"
            )
        self.weight = Parameter(empty(shape, device=device, dtype=dtype) if given is None else given, not freeze)
        if given is None:
            self.reset_parameters()

    def _lookup_options(self, *more: str) -> dict[str, Any]:
        """The settings as they are now, which the functions take under the same names."""
        return {name: getattr(self, name) for name in _LOOKUP_OPTIONS + more}

    def reset_parameters(self) -> None:
        """Draw the rows from the standard normal distribution, but for that at `padding_idx`, which is 0."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0


class Embedding(_Table):
    """The row of a learnt table for each index. See `functional.embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._allocate(_weight, padding_idx, device, dtype, _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer over the memory of a matrix, which is not trained if `freeze`."""
        rows, width = _table_shape(embeddings)
        return cls(rows, width, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse, embeddings, freeze)

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, **self._lookup_options())

    extra_repr = printed(
        "{num_embeddings}, {embedding_dim}",
        padding_idx=None,
        max_norm=None,
        norm_type=2,
        scale_grad_by_freq=False,
        sparse=False,
    )


class EmbeddingBag(_Table):
    """The sum, mean or maximum of a learnt table's rows for each bag of indices. See `functional.embedding_bag`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode, self.include_last_offset = mode, include_last_offset
        self._allocate(_weight, padding_idx, device, dtype, False)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer over the memory of a matrix, which is not trained if `freeze`."""
        rows, width = _table_shape(embeddings)
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        layer = cls(rows, width, *settings, embeddings, include_last_offset, padding_idx)
        layer.weight.requires_grad = not freeze
        return layer

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        options = self._lookup_options("mode", "include_last_offset")
        return F.embedding_bag(input, self.weight, offsets, per_sample_weights=per_sample_weights, **options)

    def extra_repr(self) -> str:
        first = printed("{num_embeddings}, {embedding_dim}", max_norm=None, norm_type=2, scale_grad_by_freq=False)
        return printed(first, "mode={mode!r}", padding_idx=None)(self)


def _table_shape(embeddings: Tensor) -> tuple[int, int]:
    if embeddings.dim() != 2:
        raise AssertionError(f"Embeddings parameter is expected to be 2-dimensional, but is {embeddings.dim()}-D")
    return embeddings.shape[0], embeddings.shape[1]
