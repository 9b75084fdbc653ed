"""`functorch`, the package that comes with PyTorch, and from which `torch.func` grew."""

from rushlight.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

__all__ = ["grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"]
