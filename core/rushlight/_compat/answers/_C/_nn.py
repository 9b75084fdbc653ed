"""`torch._C._nn`: the parser of `to`, and the functions of `nn.functional` that pickles look for here."""

from __future__ import annotations

from typing import Any

from rushlight._ops.memory.copying import parse_target
from rushlight.nn import functional
from rushlight.plugin._device import Device

_NAMES = """avg_pool2d avg_pool3d elu_ gelu hardtanh_ leaky_relu_ linear one_hot scaled_dot_product_attention softplus
softshrink"""
_FUNCTIONS = {name: getattr(functional, name) for name in _NAMES.split()} | {"log_sigmoid": functional.logsigmoid}

globals().update(_FUNCTIONS)
__all__ = ["_parse_to", *_FUNCTIONS]


def _parse_to(
    *target: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False, memory_format: Any = None
) -> tuple[Any, ...]:
    """The device, dtype, `non_blocking` and memory format that the arguments of `to` name."""
    device, dtype, _ = parse_target(target, device, dtype)
    non_blocking = next((each for each in target if type(each) is bool), non_blocking)
    return None if device is None else Device(device), dtype, non_blocking, memory_format
