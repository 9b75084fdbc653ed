"""Holds the answers for modules of `torch.optim`."""

__all__: list[str] = []
