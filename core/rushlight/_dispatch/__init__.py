"""Runs kernels on arrays: plans, their replay, and what happens when a backend declines. Knows no autograd."""
