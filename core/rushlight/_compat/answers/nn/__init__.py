"""Holds the answers for modules of `torch.nn`."""

__all__: list[str] = []
