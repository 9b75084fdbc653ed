"""The bodies of the initialisers, which libraries call to skip the checks around them."""

from rushlight.nn.init import constant_ as _no_grad_fill_
from rushlight.nn.init import normal_ as _no_grad_normal_
from rushlight.nn.init import trunc_normal_ as _no_grad_trunc_normal_
from rushlight.nn.init import uniform_ as _no_grad_uniform_
from rushlight.nn.init import zeros_ as _no_grad_zero_

__all__ = ["_no_grad_fill_", "_no_grad_normal_", "_no_grad_trunc_normal_", "_no_grad_uniform_", "_no_grad_zero_"]
