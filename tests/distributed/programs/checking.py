"""Runs the checks of a program in one job, since starting one takes longer than most of them."""

import re
from contextlib import contextmanager
from datetime import timedelta

import torch.distributed as dist


@contextmanager
def raises(kind, pattern):
    try:
        yield
    except kind as error:
        message = str(error)
    else:
        message = "(nothing was raised)"
    assert re.search(pattern, message), message


def run_checks(namespace):
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    for name, check in list(namespace.items()):
        if name.startswith("check_"):
            check()
            dist.barrier()
            if dist.get_rank() == 0:
                print("passed", name, flush=True)
    dist.destroy_process_group()
