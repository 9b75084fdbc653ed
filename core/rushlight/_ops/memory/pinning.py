"""Page-locked host memory, which a GPU copies from while the host goes on."""

from __future__ import annotations

from rushlight._base import layout
from rushlight._base.purity import impure
from rushlight._define import method
from rushlight._dispatch.array import wrap
from rushlight._dispatch.transfer import address, adopted
from rushlight._runtime.device_types import DeviceType
from rushlight._runtime.gpus import gpu, started_gpus
from rushlight._tensor import Tensor
from rushlight.plugin._call import contiguous_spec, intern_spec
from rushlight.plugin._device import CPU


@method
def pin_memory(input: Tensor, device: object = None) -> Tensor:
    """A copy in page-locked memory. The tensor itself if it is there already, or if there is no GPU."""
    spec = input._spec
    if spec.device is not CPU:
        raise RuntimeError(f"cannot pin a tensor on '{spec.device}': only dense CPU tensors can be pinned")
    if not spec.numel or not DeviceType("cuda").is_available() or is_pinned(input):
        return input
    impure()  # a program would allocate ordinary memory
    memory = gpu().allocate_pinned(spec.numel * spec.dtype.itemsize).view(spec.dtype.numpy)
    storage = adopted(memory, contiguous_spec(CPU, spec.dtype, (spec.numel,)), shared=False)
    dense = intern_spec(CPU, spec.dtype, spec.shape, layout.preserved_strides(spec.shape, spec.strides))
    return wrap(Tensor, storage, dense).copy_(input)


@method
def is_pinned(input: Tensor, device: object = None) -> bool:
    """Whether the tensor is in page-locked memory."""
    return input._spec.device is CPU and any(each.is_pinned(address(input)) for each in started_gpus()[:1])
