"""Sorting, and what follows from the order of elements."""
