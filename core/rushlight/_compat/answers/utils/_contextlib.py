"""The base of the blocks that also decorate a function."""

from contextlib import ContextDecorator as _DecoratorContextManager

__all__ = ["_DecoratorContextManager"]
