"""Tools around tensors and models, each of which is imported when it is first named."""

from rushlight._base.exports import lazy_members

__all__: list[str] = []

__getattr__ = lazy_members(__name__)
