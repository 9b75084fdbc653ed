"""Every call into CuPy, and as little else as can be. Importing a module of this package imports CuPy.

Each call first makes its device the thread's current one, which also binds the device's context to a new thread. Work
goes to CuPy's current stream, as its pool and its bindings of the libraries assume.
"""
