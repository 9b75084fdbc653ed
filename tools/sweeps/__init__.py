"""The modes of parity.py. Each has a `check` of one trial, which says whether there was anything to compare."""
