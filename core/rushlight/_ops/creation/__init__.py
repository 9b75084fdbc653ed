"""Tensors from nothing but sizes and numbers, or from Python's data."""
