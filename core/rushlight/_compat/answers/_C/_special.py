"""`torch._C._special`, where pickles look for the functions of `torch.special`."""

from rushlight import special

_FUNCTIONS = {f"special_{name}": each for name, each in vars(special).items() if callable(each) and name[0] != "_"}

globals().update(_FUNCTIONS)
__all__ = list(_FUNCTIONS)
