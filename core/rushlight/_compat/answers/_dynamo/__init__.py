"""`torch._dynamo`, in which programs still look for what `torch.compiler` now offers."""

from rushlight.compiler import allow_in_graph, disable, reset
from rushlight.nn.modules._compiled import OptimizedModule

__all__ = ["OptimizedModule", "allow_in_graph", "disable", "reset"]
