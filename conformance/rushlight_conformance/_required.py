"""A backend cut down to the least that the contract asks, so that the frontend must stage and decompose the rest."""

from __future__ import annotations

from functools import cache
from typing import Any

from rushlight.plugin import Backend, Call, Device, DType, Launch, Scalar, Spec, register
from rushlight_conformance._case import HostArray


def _is_required(call: Call) -> bool:
    """Whether a backend must accept the call, as `Kernel.required` says."""
    kernel, dtype = call.kernel, call.dtype
    if not kernel.required or any(isinstance(each, Scalar) for each in call.inputs):
        return False
    if kernel.name == "copy":
        return True
    return call.uniform and not dtype.is_complex and (kernel.addresses or (call.contiguous and dtype.itemsize >= 4))


@cache
def required_only(device: Device) -> Device:
    """A device with the memory of this one, and none of its optional kernels."""
    whole = device._backend

    def moved(spec: Spec) -> Spec:
        return Spec(device, spec.dtype, spec.shape, spec.strides)

    class RequiredOnly(Backend[Any]):
        contract = 1
        dtypes = whole.dtypes
        index_dtype = whole.index_dtype

        def allocate(self, dtype: DType, count: int) -> Any:
            return whole.allocate(dtype, count)

        def upload(self, storage: Any, offset: int, values: HostArray) -> None:
            whole.upload(storage, offset, values)

        def download(self, storage: Any, offset: int, count: int) -> HostArray:
            return whole.download(storage, offset, count)

        def synchronize(self) -> None:
            whole.synchronize()

        def prepare(self, call: Call) -> Launch | None:
            if not _is_required(call):
                return None
            outputs = tuple(map(moved, call.outputs))
            inputs = tuple(moved(each) for each in call.inputs if isinstance(each, Spec))
            return whole.prepare(Call(call.kernel, call.dtype, outputs, inputs, call.attributes, fresh=call.fresh))

    name = f"{device}_required_only".replace(":", "_")
    register(name, RequiredOnly)
    return Device(name)
