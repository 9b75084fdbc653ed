"""Questions about sizes that may be symbolic in PyTorch's compiler. Here the answer is always known."""

__all__ = ["guard_bool", "guard_or_false", "guard_or_true", "guard_size_oblivious", "statically_known_true"]

guard_bool = guard_or_false = guard_or_true = guard_size_oblivious = statically_known_true = bool
