"""`torch._C._fft`, where pickles look for the functions of `torch.fft`."""

from rushlight import fft

_FUNCTIONS = {f"fft_{name}": each for name, each in vars(fft).items() if callable(each) and name[0] != "_"}

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
