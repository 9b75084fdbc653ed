"""The dynamic graph, and the engine that runs it backward. It computes through the methods of Tensor."""
