"""The base through which type checkers see the methods that ops give to Tensor. They read the generated stub."""


class TensorMethods:
    __slots__ = ()
