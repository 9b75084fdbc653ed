"""Which ops autocast converts the arguments of, and to what."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from rushlight._base.dtypes import DType, bfloat16, float16, float32, float64
from rushlight._define.interception import DECLINED, interceptors
from rushlight._tensor import Tensor

_IN_HALF = frozenset(
    """__matmul__ __rmatmul__ addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d inner linear matmul mm multi_dot prelu recur scaled_dot_product_attention
    tensordot vecdot""".split()
)
_IN_FLOAT32 = frozenset(
    """adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy binary_cross_entropy_with_logits cdist
    cholesky cholesky_ex cholesky_inverse cholesky_solve cond cosine_embedding_loss cross_entropy ctc_loss eig eigh
    eigvals eigvalsh fft fft2 fftn fractional_max_pool2d fractional_max_pool3d geqrf grid_sample hfft
    hinge_embedding_loss householder_product huber_loss ifft ifft2 ifftn ihfft inv inv_ex inverse irfft irfft2 irfftn
    kl_div l1_loss lstsq lu_solve margin_ranking_loss matrix_rank max_pool3d max_unpool2d max_unpool3d mse_loss
    multi_margin_loss multilabel_margin_loss nanquantile nll_loss orgqr ormqr pinverse poisson_nll_loss polar prod qr
    quantile rfft rfft2 rfftn smooth_l1_loss soft_margin_loss solve stft svd svdvals tensorinv tensorsolve trace
    triangular_solve triplet_margin_loss view_as_complex""".split()
)
_IN_HALF_ON_CUDA = frozenset("addmv addr conv_tbc convolution mv".split())
_IN_FLOAT32_ON_CUDA = frozenset(
    """__pow__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm
    gumbel_softmax interpolate layer_norm log log10 log1p log2 log_softmax logsumexp matrix_norm norm normalize pdist
    pow reciprocal renorm rms_norm rsqrt sinh softmax softmin softplus square sum tan vector_norm""".split()
)
_IN_THE_WIDEST_ON_CUDA = frozenset("bilinear cross dot index_put scatter_add vdot".split())
_BY_THEIR_PARTS = frozenset(
    """gru_cell lstm_cell multi_head_attention_forward rnn_relu_cell rnn_tanh_cell
    triplet_margin_with_distance_loss""".split()
)
"""Any other op is a whole: the products inside a factorisation or a convolution are not its caller's."""


class _State(threading.local):
    def __init__(self) -> None:
        self.dtypes: dict[str, DType] = {}
        """The half type of each type of device on which autocast is on."""
        self.outer: list[dict[str, DType]] = []


state = _State()

_lock = threading.Lock()
_open_contexts = 0


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside `autocast` for a type of device."""
    return device_type in state.dtypes


def get_autocast_dtype(device_type: str) -> DType:
    """The half type that `autocast` uses, or would use, on a type of device."""
    return state.dtypes.get(device_type) or (float16 if device_type in ("cuda", "mps", "xpu") else bfloat16)


def enter(device_type: str, dtype: DType | None) -> None:
    """Turn autocast on for a type of device in this thread, or with None off, until `leave`."""
    state.outer.append(state.dtypes)
    state.dtypes = {name: each for name, each in (state.dtypes | {device_type: dtype}).items() if each}
    if state.dtypes:
        _count(1)


def leave() -> None:
    """Undo the last `enter`."""
    if state.dtypes:
        _count(-1)
    state.dtypes = state.outer.pop()


def _count(change: int) -> None:
    """Ops pay for autocast only while some thread uses it."""
    global _open_contexts
    with _lock:
        _open_contexts += change
        if not _open_contexts:
            interceptors.remove(_intercept)
        elif _intercept not in interceptors:
            interceptors.append(_intercept)


def converted(value: Any, dtypes: dict[str, DType]) -> Any:
    """An argument, with its floating-point tensors but those of float64 in the dtype for their device."""
    if isinstance(value, Tensor):
        spec = value._spec
        eligible = spec.dtype.is_floating_point and spec.dtype is not float64
        return value.to(dtypes.get(spec.device.type, spec.dtype)) if eligible else value
    return type(value)([converted(item, dtypes) for item in value]) if type(value) in (list, tuple) else value


def _intercept(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    dtypes, name = state.dtypes, function.__name__
    if not dtypes or name in _BY_THEIR_PARTS:
        return DECLINED
    state.dtypes = {}
    try:
        if keywords.get("out") is None and (wanted := _precisions(name, dtypes, arguments, keywords)):
            arguments = converted(arguments, wanted)
            keywords = {key: converted(value, wanted) for key, value in keywords.items()}
        return function(*arguments, **keywords)
    finally:
        state.dtypes = dtypes


def _precisions(
    name: str, halves: dict[str, DType], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, DType]:
    """What an op runs in on each type of device, where it does not follow its inputs."""
    if name in _IN_HALF or (name == "einsum" and _contracts(*arguments)):
        return halves
    if name in _IN_FLOAT32:
        return dict.fromkeys(halves, float32)
    if "cuda" not in halves:
        return {}
    if name in _IN_HALF_ON_CUDA:
        return {"cuda": halves["cuda"]}
    mixed = name in _IN_THE_WIDEST_ON_CUDA and any(
        isinstance(each, Tensor) and each._spec.dtype is float32 for each in (*arguments, *keywords.values())
    )
    return {"cuda": float32} if mixed or name in _IN_FLOAT32_ON_CUDA else {}


def _contracts(equation: object = None, *operands: object) -> bool:
    """Whether an einsum sums over an index that two operands share, and so is a matrix product."""
    if not isinstance(equation, str):
        return len(operands) > 2
    inputs, _, output = equation.partition("->")
    return any(
        sum(index in each for each in inputs.split(",")) > 1
        for index in inputs
        if index.isalpha() and index not in output
    )
