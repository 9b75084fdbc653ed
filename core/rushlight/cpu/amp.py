"""The older spelling of `amp` for the CPU."""

from rushlight import amp
from rushlight._base.dtypes import DType

__all__ = ["autocast"]


def autocast(enabled: bool = True, dtype: DType | None = None, cache_enabled: bool = True) -> amp.autocast:
    """`amp.autocast("cpu")`."""
    return amp.autocast("cpu", dtype, enabled, cache_enabled)
