"""The answers for the top level, by family. PyTorch has no module of this name."""
