"""Reading and writing at chosen positions."""
