"""Holds the answers for modules of `torch.fx`."""

__all__: list[str] = []
