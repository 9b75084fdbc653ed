"""The CPU backend."""

from rushlight.plugin._device import CPU

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """The instruction set in use: "AVX512", "AVX2" or "DEFAULT"."""
    description = CPU._backend.describe().upper()
    return description if description.startswith("AVX") else "DEFAULT"
