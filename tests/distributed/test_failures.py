"""However a rank fails, the job ends by itself, with a message and a status other than zero."""

import sys

import pytest

JOB = """
import os, signal, sys, time, rushlight as torch, rushlight.distributed as dist
from datetime import timedelta
if os.environ["PMI_RANK"] == "1":
    {before}
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    {failure}
{others}
"""
KILLED_WITH_A_CHILD = "os.kill(os.getpid(), signal.SIGKILL) if os.fork() else time.sleep(600)"
CASES = {
    "raises": ("pass", "raise KeyError('lost')", "time.sleep(600)", ["KeyError: 'lost'", "rank 1 raised KeyError"]),
    "raises before joining": ("1 / 0", "pass", "pass", ["ZeroDivisionError: division by zero"]),
    "exits before joining": ("sys.exit(2)", "pass", "pass", ["rank 1 has exited"]),
    "exits": ("pass", "sys.exit()", "dist.barrier()", ["rank 0 waits in barrier, but rank 1 has exited"]),
    "never sends": ("pass", "sys.exit()", "dist.recv(torch.ones(1))", ["waits in recv, but rank 1 has exited"]),
    "is killed, leaving a child": ("pass", KILLED_WITH_A_CHILD, "dist.barrier()", ["signal 9"]),
    "stalls": ("pass", "time.sleep(600)", "dist.barrier(timeout=timedelta(seconds=0.2))", ["Timed out after 0.2 s"]),
    "has another size": ("pass", "pass", "dist.all_reduce(torch.ones(1 + dist.get_rank()))", ["The ranks disagree"]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rank(launch, case):
    before, failure, others, messages = CASES[case]
    output = launch(2, JOB.format(before=before, failure=failure, others=others), succeeds=False)
    assert all(message in output for message in messages), output


def test_without_the_run_command(launch):
    source = JOB.format(before="pass", failure="1 / 0", others="dist.barrier()")
    assert "rank 1 raised ZeroDivisionError" in launch(2, source, python=[sys.executable], succeeds=False)
