"""The `rushlight` command."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from rushlight._base import extras
from rushlight._cli.devices import report_devices
from rushlight._cli.new_backend import create_package
from rushlight._cli.provide_torch import provide_torch
from rushlight._cli.run import run


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return the exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    if argv[:1] == ["run"]:  # all that follows is the program's
        run(argv[1:])
    parser = argparse.ArgumentParser("rushlight", description="Run PyTorch programs; list, write and test backends.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("rushlight"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("run", help="run a script, command or module, with `import torch` resolved to rushlight")
    commands.add_parser("provide-torch", help="make rushlight the torch and torchvision of this environment")
    commands.add_parser("devices", help="list the backends and their devices, and say why any is unavailable")
    new = commands.add_parser("new-backend", help="start a package for a new device, with its tests")
    new.add_argument("name", metavar="NAME", help="the device type, as in torch.ones(3, device=NAME)")
    new.add_argument("--directory", type=Path, help="the directory to create (default: ./rushlight-NAME)")
    commands.add_parser("conformance", help="test a device against the reference backend", add_help=False)

    options, others = parser.parse_known_args(argv)
    if options.command == "conformance":
        return _conformance(others)
    if others:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    if options.command == "devices":
        print(report_devices())
        return 0
    try:
        print(create_package(options.name, options.directory) if options.command == "new-backend" else provide_torch())
    except (ValueError, OSError) as error:
        commands.choices[options.command].error(str(error))
    return 0


def _conformance(argv: list[str]) -> int:
    if missing := [name for name in ("hypothesis", "pytest", "rich") if importlib.util.find_spec(name) is None]:
        print(f"rushlight conformance needs {', '.join(missing)}: {extras.command('conformance')}", file=sys.stderr)
        return 2
    # The suite is built on the core, which therefore cannot import it.
    return int(importlib.import_module("rushlight_conformance").main(argv))
