"""The precision in which autocast runs each op, by PyTorch's lists for the CPU and for CUDA.

An op that is not named follows its inputs, and is a whole: the products inside a factorisation are not its caller's.
"""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

import rushlight
from rushlight._base.dtypes import DType, float32
from rushlight._tensor import Tensor
from rushlight._tensor.modes import unseen
from rushlight.nn import functional as F
from rushlight.nn.functional._recurrence import Inputs, recur
from rushlight.nn.functional._stepping import Steps

Function = Callable[..., Any]
Precision = Literal["half", "float32", "widest"]


def _named(prefix: str, names: str) -> set[Function]:
    return {operator.attrgetter(prefix + name)(rushlight) for name in names.split()}


def _ops(names: str) -> set[Function]:
    """Each as a function and as a method."""
    return _named("", names) | _named("Tensor.", names)


def _table(**functions: set[Function]) -> dict[Function, Any]:
    return {function: precision for precision, group in functions.items() for function in group}


_EVERYWHERE = _table(
    half=_ops("addbmm addmm baddbmm bmm matmul mm")
    | _named("", "chain_matmul Tensor.__rmatmul__")
    | _named("linalg.", "matmul multi_dot vecdot")
    | _named(
        "nn.functional.",
        """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d linear prelu
        scaled_dot_product_attention""",
    ),
    float32=_ops("cholesky cholesky_inverse cholesky_solve geqrf inverse lu lu_solve orgqr ormqr pinverse prod qr")
    | _ops("nanquantile quantile stft svd triangular_solve")
    | _named("", "cdist polar view_as_complex")
    | _named("fft.", "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn")
    | _named(
        "linalg.",
        """cholesky cholesky_ex cond eig eigh eigvals eigvalsh householder_product inv inv_ex lstsq matrix_rank qr solve
        svd svdvals tensorinv tensorsolve""",
    )
    | _named(
        "nn.functional.",
        """binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
        grid_sample hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
        multilabel_margin_loss nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss""",
    )
    | {recur},
)
_ON_CUDA = _EVERYWHERE | _table(
    half=_ops("addmv addr inner mv")
    | _named("", "conv_tbc convolution einsum tensordot gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell"),
    float32=_ops(
        """acos arccos arcsin asin cosh cumprod cumsum dist erfinv exp expm1 log log10 log1p log2 log_softmax logsumexp
        norm pow reciprocal renorm rsqrt sinh softmax square sum tan"""
    )
    | _named("Tensor.", "__rdiv__ __rpow__")
    | _named("linalg.", "matrix_norm norm vector_norm")
    | _named("special.", "erfinv expm1 log1p log_softmax logsumexp softmax")
    | _named(
        "nn.functional.",
        """cosine_similarity group_norm gumbel_softmax interpolate layer_norm log_softmax normalize pdist rms_norm
        softmax softmin softplus""",
    ),
    widest=_ops("cross dot index_put scatter_add vdot") | _named("", "linalg.cross nn.functional.bilinear"),
)
_ELSEWHERE = _EVERYWHERE | _table(
    float32=_ops("trace")
    | _named(
        "nn.functional.",
        """adaptive_avg_pool3d adaptive_max_pool3d adaptive_max_pool3d_with_indices avg_pool3d fractional_max_pool2d
        fractional_max_pool2d_with_indices fractional_max_pool3d fractional_max_pool3d_with_indices lp_pool3d
        max_unpool1d max_unpool2d max_unpool3d""",
    ),
    widest=_ops("index_copy"),
)

BY_THEIR_PARTS = _named("", "Tensor.backward gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell") | _named(
    "nn.functional.", "multi_head_attention_forward triplet_margin_with_distance_loss"
)
"""Those inside which autocast stays on."""


def precision(function: Function, device_type: str, arguments: tuple[Any, ...], keywords: Any) -> Precision | None:
    """What a call runs in, unless it follows its inputs."""
    if device_type == "cuda":
        return _ON_CUDA.get(function)
    if function in _DEPENDING:
        chosen, applies = _DEPENDING[function]
        given = {key: value for key, value in keywords.items() if key != "out"}
        return chosen if unseen(partial(applies, *arguments, **given)) else None
    return _ELSEWHERE.get(function)


def _contracts(*arguments: Any, **_: Any) -> bool:
    """Whether an einsum sums over an index that two operands share, and so is a matrix product."""
    inputs: Sequence[Any]
    output: Any
    if arguments and isinstance(arguments[0], str):
        equation, _arrow, output = arguments[0].replace(" ", "").replace(".", "").partition("->")
        inputs = equation.split(",")
    else:
        inputs, output = arguments[1::2], arguments[-1] if len(arguments) % 2 else ()
    counts = Counter(index for each in inputs for index in set(each) if index is not ... and index not in output)
    return max(counts.values(), default=0) > 1


def _inner_is_matrix_product(input: Tensor, other: Tensor) -> bool:
    return bool(input.ndim and other.ndim) and _leaves_several(input, other, ([-1], [-1]))


def _leaves_several(a: Tensor, b: Tensor, dims: Any = 2) -> bool:
    """Whether a tensordot is more than the dot product of two vectors."""
    dims = dims.tolist() if isinstance(dims, Tensor) else dims
    if isinstance(dims, int) or len(dims) == 1:
        count = np.ravel(dims)[0]
        dims = range(-count, 0), range(count)
    return any(
        each.numel() != math.prod(map(each.size, np.ravel(own))) for each, own in zip((a, b), dims, strict=False)
    )


def _pads_in_float32(input: Tensor, pad: Any, mode: str = "constant", value: object = None) -> bool:
    return mode == "replicate" or (mode == "reflect" and len(pad) < 6)


_DEPENDING: dict[Function, tuple[Precision, Callable[..., bool]]] = {
    rushlight.einsum: ("half", _contracts),
    rushlight.inner: ("half", _inner_is_matrix_product),
    Tensor.inner: ("half", _inner_is_matrix_product),
    rushlight.tensordot: ("half", _leaves_several),
    F.pad: ("float32", _pads_in_float32),
    F.local_response_norm: ("float32", lambda input, *_, **__: input.ndim > 3),
    F.max_pool3d: ("float32", lambda *given, return_indices=False, **_: not (return_indices or any(given[6:]))),
}
"""Off CUDA, the precisions that only some calls of an op get."""


def recurrent_dtypes(half: DType, kind: str, steps: Steps, *inputs: Any) -> list[DType]:
    """Those in which a recurrent layer hands over its output, h and c. Inside it, the state is always in float32."""
    given = Inputs(*inputs)
    if given.data.is_cuda or kind.startswith("RNN") or (kind == "LSTM" and given.w_hr is None and not steps.ragged):
        return [half] * 3
    state = given.state[-1].dtype if given.state[-1].dtype is half else float32
    return [state if given.w_hr is None else half] * 2 + [state]
