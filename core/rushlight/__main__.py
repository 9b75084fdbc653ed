"""`python -m rushlight` is the `rushlight` command."""

from rushlight._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
