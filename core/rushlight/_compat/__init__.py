"""PyTorch's private names, and the stand-ins for what is left out."""
