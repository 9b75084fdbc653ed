"""Copies, storages, and memory that is shared with other libraries and processes."""
