"""Holds the answers for modules of `torch.nn.utils`."""

__all__: list[str] = []
