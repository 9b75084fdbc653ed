"""Holds the answers for modules of `torch.distributed.elastic`."""

__all__: list[str] = []
