"""PyTorch's switches for the libraries that it is built on. Programs set and probe them on every machine.

Each is a permission, to be less exact or less repeatable in return for speed, and none is needed here.
"""

__all__: list[str] = []
