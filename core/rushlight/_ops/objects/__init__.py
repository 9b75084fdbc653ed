"""The tensor as a Python object: its attributes, history, text and subclasses."""
