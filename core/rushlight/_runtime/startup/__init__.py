"""What `rushlight run` puts on PYTHONPATH, so that a program and the Pythons that it starts import `torch` from us."""
