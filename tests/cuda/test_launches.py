"""What a step of training asks of a GPU, as benchmarks/launches.py counts it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rushlight._dispatch import shortcuts

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "launches.py"
MOST_LAUNCHES = {"convolution": 100, "attention": 60, "gpt2": 1200, "lstm": 1200}


@pytest.mark.skipif(sys.platform != "linux" or not shortcuts.BUILT, reason="it needs the emulator, and fusion")
def test_a_step_takes_few_launches_and_never_waits():
    run = subprocess.run([sys.executable, SCRIPT, "--json"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    assert [(row["name"], row["dtype"]) for row in rows] == [
        (n, d) for n in MOST_LAUNCHES for d in ("float32", "bfloat16")
    ]
    for row in rows:
        assert row["launches"] <= MOST_LAUNCHES[row["name"]], row
        assert list(row["products"]) == [row["dtype"]], row
        assert (row["uploads"], row["downloads"], row["waits"]) == (0, 0, 0), row
