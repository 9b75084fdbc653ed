"""Runs the tests in gpu/ on the emulator. It takes a process of its own, in which `cuda` is available."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux", reason="the emulator needs Linux")
def test_the_gpu_tests_pass_on_the_emulator(tmp_path):
    path = os.pathsep.join(filter(None, [str(HERE / "emulator"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "RUSHLIGHT_CUDA_CACHE": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-rsf", "-p", "no:cacheprovider", HERE / "gpu"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    reasons = {line.partition(": ")[2] for line in run.stdout.splitlines() if line.startswith("SKIPPED")}
    assert reasons <= {"the emulator will not do", "the differential tests need PyTorch"}
