"""`rushlight devices`: what is installed, what works, and why the rest does not."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from rushlight._base.dtypes import float32, int32
from rushlight.plugin import _registry
from rushlight.plugin._call import Call, Spec, contiguous_spec
from rushlight.plugin._catalogue import KERNELS
from rushlight.plugin._device import Device, resolve
from rushlight.plugin._kernel import Kernel, Operand


def report_devices() -> str:
    """A line for each device, and one for each fault."""
    # The registry's warnings would repeat these lines.
    with warnings.catch_warnings(action="ignore"):
        # People ask this command why `cuda` is missing.
        rows = [row for name in dict.fromkeys([*_registry.device_types(), "cuda"]) for row in _rows(name)]
    rows += (("ignored", message) for message in _registry.rejected_claims())
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:{width}}  {text}" for label, text in rows)


def _rows(device_type: str) -> Iterator[tuple[str, str]]:
    try:
        count = _registry.backend_class(device_type).device_count()
    except _registry.PluginError as error:
        yield device_type, "unavailable: " + str(error).removeprefix(f"the device '{device_type}' is unavailable: ")
        return
    for index in range(count):
        name = f"{device_type}:{index}" if count > 1 else device_type
        try:
            device = resolve(name)
            backend = device._backend
            origin, hardware = type(backend).__module__.partition(".")[0], backend.describe()
            yield str(device), f"{origin}: {hardware}" if hardware else origin
            if index == 0 and (missing := _missing_kernels(device)):
                yield "", f"lacks the required kernels {', '.join(missing)}"
        except Exception as error:  # whatever one plugin raises, the others are still listed
            yield name, f"unavailable: {error if isinstance(error, _registry.PluginError) else repr(error)}"


def _missing_kernels(device: Device) -> list[str]:
    """The required kernels that a device declines in their plainest form."""
    required = (kernel for kernel in KERNELS.values() if kernel.required)
    return [kernel.name for kernel in required if device._backend.prepare(_plain_call(kernel, device)) is None]


def _plain_call(kernel: Kernel, device: Device) -> Call:
    # One dtype is enough to tell, and a backend may compile whatever it prepares.
    dtype = float32 if float32 in kernel.dtypes else int32

    def spec(operand: Operand) -> Spec:
        shape = (2,) * (1 + len(operand.core))
        return contiguous_spec(device, operand.dtype(dtype, device._backend.index_dtype), shape)

    outputs, inputs = tuple(map(spec, kernel.outputs)), tuple(map(spec, kernel.inputs))
    return Call(kernel, dtype, outputs, inputs, dict.fromkeys(kernel.attributes, False), fresh=not kernel.updates)
