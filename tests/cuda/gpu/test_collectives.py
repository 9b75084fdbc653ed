import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import rushlight as torch

PROGRAM = Path(__file__).parents[1] / "programs/ranks.py"


def test_a_job_on_nccl():
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if not (mpiexec and torch.distributed.is_nccl_available()):
        pytest.skip("it needs NCCL and the `distributed` extra")
    ranks = min(2, torch.cuda.device_count())
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "rushlight", "run", PROGRAM]
    job = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert job.returncode == 0, job.stdout + job.stderr
