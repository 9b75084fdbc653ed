"""Holds the answers for modules of `torch.nn.modules`."""

__all__: list[str] = []
