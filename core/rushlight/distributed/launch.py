"""The launcher that came before `torchrun`. Unless it is given --use-env, it passes --local-rank=N to the program."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.distributed.run import _run_command, get_args_parser

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> None:
    """The command `python -m torch.distributed.launch`."""
    parser = get_args_parser()
    parser.add_argument("--use-env", "--use_env", action="store_true", help="give the local rank as LOCAL_RANK alone")
    _run_command(parser, args)


if __name__ == "__main__":
    main()
