"""Holds the answers for modules of `torch.distributed`."""

__all__: list[str] = []
