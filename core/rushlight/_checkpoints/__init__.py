"""PyTorch's checkpoint files: a pickle that names PyTorch's classes, and beside it the bytes of each storage."""
