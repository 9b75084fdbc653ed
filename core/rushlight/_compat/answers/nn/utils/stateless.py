"""Where `func.functional_call` used to be."""

from rushlight.func._modules import functional_call
from rushlight.func._modules import reparametrized as _reparametrize_module

__all__ = ["_reparametrize_module", "functional_call"]
