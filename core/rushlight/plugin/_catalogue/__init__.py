"""Every kernel, by name. The frontend, the documentation and the conformance suite all read this."""

from collections.abc import Mapping
from types import MappingProxyType

from rushlight.plugin._catalogue import (
    activations,
    elementwise,
    fourier,
    linalg,
    normalising,
    products,
    resampling,
    sampling,
    sequences,
    sparse,
    spatial,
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
            sparse,
            spatial,
            resampling,
            linalg,
            fourier,
            activations,
            normalising,
            sequences,
        )
        for kernel in family.KERNELS
    }
)
