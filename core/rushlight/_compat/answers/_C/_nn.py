"""`torch._C._nn`, where pickles look for those functions of `nn.functional` that PyTorch has built in."""

from rushlight.nn import functional

_NAMES = """avg_pool2d avg_pool3d elu_ gelu hardtanh_ leaky_relu_ linear one_hot scaled_dot_product_attention softplus
softshrink"""
_FUNCTIONS = {name: getattr(functional, name) for name in _NAMES.split()} | {"log_sigmoid": functional.logsigmoid}

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
