"""`torch._dynamo.eval_frame`, which the pickle of a compiled module names."""

__all__ = ["OptimizeContext"]


class OptimizeContext:
    """The settings of PyTorch's compiler, which mean nothing here."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        return
