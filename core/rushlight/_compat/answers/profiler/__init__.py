"""Holds the answers for modules of `torch.profiler`."""

__all__: list[str] = []
