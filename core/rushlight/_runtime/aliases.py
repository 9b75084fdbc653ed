"""Makes rushlight the `torch` of this process, and of the Pythons that it starts."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

from rushlight._runtime.startup import _rushlight_aliasing


def become_torch(*, in_children: bool = True) -> None:
    """From now on `import torch` and `import torchvision` give rushlight: for a notebook that is already running.

    Call it before anything imports PyTorch. With `in_children` it also holds in the Pythons that this one starts.
    """
    if sys.modules.get("torch") not in (None, sys.modules["rushlight"]):
        raise RuntimeError("PyTorch is already imported. Restart Python, and call rushlight.become_torch() first.")
    _rushlight_aliasing.install()
    importlib.import_module("torch")
    if in_children:
        alias_in_children()


def alias_in_children() -> None:
    """Have each Python that this one starts install the aliases as it starts."""
    folder, paths = str(Path(_rushlight_aliasing.__file__).parent), os.environ.get("PYTHONPATH", "")
    if folder not in paths.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, paths]) if paths else folder
