"""Tools around tensors and models, each of which is imported when it is first named."""

__all__: list[str] = []
