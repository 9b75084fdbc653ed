"""`rank.py [STATEMENT ...]`: a rank that runs each statement, so that a test can spell out what it does."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def init(*arguments, timeout=60, **keywords):
    dist.init_process_group("gloo", *arguments, timeout=timedelta(seconds=timeout), **keywords)


def gathered(value):
    parts = [torch.tensor(0) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, torch.tensor(value))
    return [part.item() for part in parts]


def die():
    """Leaves a child, which must not keep this rank looking alive."""
    if os.fork():
        os.kill(os.getpid(), signal.SIGKILL)
    idle()


def idle():
    """Until the test lets it go."""
    say("idle")
    while not Path("go").exists():
        time.sleep(0.05)


def main(rank, statements):
    for statement in statements:
        exec(statement, globals(), {"rank": rank})


if __name__ == "__main__":
    if "RANK" in os.environ:
        main(int(os.environ["RANK"]), sys.argv[1:])
    else:
        torch.multiprocessing.spawn(main, (sys.argv[1:],), nprocs=2, start_method=os.environ.get("START", "spawn"))
