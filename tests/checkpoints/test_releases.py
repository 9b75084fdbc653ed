"""What an earlier release saved opens, whole, in this one."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("releases/*-objects.xz")), ids=lambda path: path.name)
def test_objects_load_and_compute_the_same(path):
    """If a private module has moved, enter it in `_FormerModules`. If a class has a new field, give it a default."""
    command = [sys.executable, HERE / "programs/saved_objects.py", "rushlight", "--check", path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
