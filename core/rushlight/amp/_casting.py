"""Which ops autocast converts the arguments of, and to what."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import rushlight
from rushlight._autograd.recording import recording
from rushlight._base import trees
from rushlight._base.dtypes import DType, bfloat16, float16, float32, float64
from rushlight._base.scopes import Settings, Undo
from rushlight._tensor import Tensor, modes

_IN_HALF = frozenset(
    """__rmatmul__ addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d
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
    """__rpow__ __rdiv__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm
    gumbel_softmax interpolate layer_norm log log10 log1p log2 log_softmax logsumexp matrix_norm norm normalize pdist
    pow reciprocal renorm rms_norm rsqrt sinh softmax softmin softplus square sum tan vector_norm""".split()
)
_IN_THE_WIDEST_ON_CUDA = frozenset("bilinear cross dot index_put scatter_add vdot".split())
_BY_THEIR_PARTS = frozenset(
    """backward gru_cell lstm_cell multi_head_attention_forward rnn_relu_cell rnn_tanh_cell
    triplet_margin_with_distance_loss""".split()
)
"""Any other op is a whole: the products inside a factorisation or a convolution are not its caller's."""


class _State(Settings):
    enabled: Mapping[str, DType] = {}
    """The half type of each type of device on which autocast is on."""
    chosen: Mapping[str, DType] = {}
    """The same, whether or not it is on."""
    caches = True
    copies: dict[int, tuple[Any, ...]] | None = None
    """Of the weights that have been converted since the outermost block began."""


state = _State()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside `autocast` for a type of device."""
    return device_type in state.enabled


def get_autocast_dtype(device_type: str) -> DType:
    """The half type that `autocast` uses, or would use, on a type of device."""
    return state.chosen.get(device_type) or (float16 if device_type in ("cuda", "mps", "xpu") else bfloat16)


def set_autocast_enabled(device_type: str | bool, enabled: bool = True) -> None:
    """Turn autocast on or off in this thread, for a type of device or else for CUDA, until its block ends."""
    name, enabled = (device_type, enabled) if isinstance(device_type, str) else ("cuda", device_type)
    state.enabled = _switched(name, get_autocast_dtype(name), enabled)
    if enabled and _MODE not in modes.thread.entries:
        modes.thread.push(_MODE, last=True)


def set_autocast_dtype(device_type: str, dtype: DType) -> None:
    """Choose the half type for a type of device in this thread, until its block ends."""
    state.chosen = {**state.chosen, device_type: dtype}
    state.enabled = _switched(device_type, dtype, is_autocast_enabled(device_type))


def is_autocast_cache_enabled() -> bool:
    """Whether a weight is converted once for a whole block."""
    return state.caches


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Set that, for this thread."""
    state.caches = enabled


def clear_autocast_cache() -> None:
    """Drop the converted weights."""
    (state.copies or {}).clear()


def _switched(device_type: str, dtype: DType, enabled: bool) -> dict[str, DType]:
    return {
        name: each for name, each in {**state.enabled, device_type: dtype}.items() if enabled or name != device_type
    }


def begin(device_type: str, dtype: DType, enabled: bool, caches: bool) -> Undo:
    """Turn autocast on or off for a type of device in this thread."""
    undo = state.assign(
        enabled=_switched(device_type, dtype, enabled),
        chosen={**state.chosen, device_type: dtype},
        caches=caches,
        copies={} if state.copies is None else state.copies,
    )
    if not enabled:
        return undo
    leave = modes.thread.push(_MODE, last=True)

    def end() -> None:
        leave()
        undo()

    return end


def converted(tree: Any, dtypes: Mapping[str, DType]) -> Any:
    """Arguments, with their floating-point tensors but those of float64 in the dtype for their device."""
    return trees.mapped_over(Tensor, lambda each: _converted(each, dtypes), tree)


def _converted(tensor: Tensor, dtypes: Mapping[str, DType]) -> Tensor:
    spec = tensor._spec
    dtype = dtypes.get(spec.device.type, spec.dtype)
    if dtype is spec.dtype or not spec.dtype.is_floating_point or spec.dtype is float64:
        return tensor
    if state.copies is None or not (state.caches and tensor._requires_grad and tensor._grad_fn is None):
        return tensor.to(dtype)
    signature = dtype, tensor._storage, tensor._version, recording(tensor)
    source, known, found = state.copies.get(id(tensor), (None, None, None))
    if known != signature or source() is not tensor or (copy := found()) is None:
        copy = tensor.to(dtype)
        # A copy that a graph needs ends with that graph, so the next step sees even a write through `.data`.
        state.copies[id(tensor)] = weakref.ref(tensor), signature, weakref.ref(copy) if signature[-1] else lambda: copy
    return copy  # type: ignore[no-any-return]


class _Autocast(modes.FunctionMode):
    def _intercept(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name = _names().get(function, "")
        if not state.enabled or name in _BY_THEIR_PARTS or not isinstance(function, types.FunctionType):
            return modes.DECLINED
        wanted = name and keywords.get("out") is None and _precisions(name, state.enabled, arguments, keywords)
        if wanted:
            arguments, keywords = modes.unseen(converted, (arguments, keywords), wanted)
        return modes.thread.apart_from(self, function, *arguments, **keywords)


_MODE = _Autocast()


@functools.cache
def _names() -> dict[Callable[..., Any], str]:
    """The functions that the tables name, in whichever namespaces have them."""
    from rushlight.nn.functional import _recurrence

    spaces = rushlight, Tensor, rushlight.linalg, rushlight.fft, rushlight.nn.functional, _recurrence
    tables = _IN_HALF, _IN_FLOAT32, _IN_HALF_ON_CUDA, _IN_FLOAT32_ON_CUDA, _IN_THE_WIDEST_ON_CUDA, _BY_THEIR_PARTS
    names = ["einsum", *(name for table in tables for name in table)]
    return {getattr(space, name): name for name in names for space in spaces if callable(getattr(space, name, None))}


def _precisions(
    name: str, halves: Mapping[str, DType], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Mapping[str, DType]:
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
