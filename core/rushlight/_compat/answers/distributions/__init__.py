"""The private functions that other libraries' distributions borrow."""

__all__: list[str] = []
