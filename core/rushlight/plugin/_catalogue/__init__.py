"""Every kernel, by name. The frontend, the documentation and the conformance suite all read this."""

from collections.abc import Mapping
from types import MappingProxyType

from rushlight.plugin._catalogue import (
    elementwise,
    fourier,
    linalg,
    optimisers,
    products,
    sampling,
    sequences,
    special,
    statistics,
    structured,
)
from rushlight.plugin._kernel import Kernel

KERNELS: Mapping[str, Kernel] = MappingProxyType(
    {
        kernel.name: kernel
        for family in (
            elementwise,
            sampling,
            special,
            statistics,
            structured,
            products,
            linalg,
            fourier,
            optimisers,
            sequences,
        )
        for kernel in family.KERNELS
    }
)
