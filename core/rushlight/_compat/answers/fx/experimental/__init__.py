"""Holds the answers for modules of `torch.fx.experimental`."""

__all__: list[str] = []
