"""`torch._C._linalg`, where pickles look for the functions of `torch.linalg`."""

from rushlight import linalg

_FUNCTIONS = {f"linalg_{name}": each for name, each in vars(linalg).items() if callable(each) and name[0] != "_"}

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
