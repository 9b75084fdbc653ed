"""A private package of PyTorch's that programs use all the same, for hints to a compiler that is not here."""

from types import SimpleNamespace

from rushlight._compat.left_out import members_of
from rushlight._dynamo.eval_frame import OptimizedModule
from rushlight.compiler import allow_in_graph, disable, is_compiling, reset

__all__ = ["OptimizedModule", "allow_in_graph", "config", "disable", "is_compiling", "reset"]

config = SimpleNamespace(suppress_errors=False, cache_size_limit=8, recompile_limit=8, verbose=False)

__getattr__ = members_of(__name__)
