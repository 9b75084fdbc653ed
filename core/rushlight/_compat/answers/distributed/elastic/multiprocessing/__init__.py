"""Holds the answers for modules of `torch.distributed.elastic.multiprocessing`."""

__all__: list[str] = []
