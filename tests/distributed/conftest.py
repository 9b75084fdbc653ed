import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
RUN = [sys.executable, "-m", "rushlight", "run"]
TIMEOUT = 120


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """`launch(ranks, program, ...)` runs a file of programs/, or some source, as a job on this machine."""
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    assert mpiexec, "these tests need the `distributed` extra"

    def finished(ranks, program, *arguments, python=RUN, succeeds=True):
        target = [PROGRAMS / program] if program.endswith(".py") else ["-c", textwrap.dedent(program)]
        command = [mpiexec, "-n", str(ranks), *python, *target, *map(str, arguments)]
        environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("job"), env=environment, text=True, **pipes) as job:
            try:
                output, _ = job.communicate(timeout=TIMEOUT)
            except subprocess.TimeoutExpired:
                job.terminate()  # on which the launcher ends its ranks
                pytest.fail(f"the job hung:\n{job.communicate()[0]}")
        assert (job.returncode == 0) == succeeds, f"status {job.returncode}:\n{output}"
        return output

    return finished
