"""The older spellings of autocast's settings, which have the type of device in their names."""

import functools

from rushlight.amp import _casting

__all__ = """get_autocast_cpu_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled set_autocast_cpu_dtype
set_autocast_cpu_enabled set_autocast_gpu_dtype""".split()

get_autocast_cpu_dtype = functools.partial(_casting.get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(_casting.get_autocast_dtype, "cuda")
is_autocast_cpu_enabled = functools.partial(_casting.is_autocast_enabled, "cpu")
set_autocast_cpu_dtype = functools.partial(_casting.set_autocast_dtype, "cpu")
set_autocast_cpu_enabled = functools.partial(_casting.set_autocast_enabled, "cpu")
set_autocast_gpu_dtype = functools.partial(_casting.set_autocast_dtype, "cuda")
