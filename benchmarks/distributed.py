"""Times two one-thread ranks on this machine: rushlight over MPI, beside PyTorch over gloo.

    python benchmarks/distributed.py [--ranks N] [--seconds S]

Both run this same file. It prints a Markdown table of medians, and needs an idle core for each rank.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

INTERPRETERS = {"rushlight": [sys.executable, "-m", "rushlight", "run"], "PyTorch": [sys.executable]}
WARM_UP_CALLS = 5


def workloads() -> Iterator[tuple[str, Callable[[], object]]]:
    """What is timed, by name."""
    import torch
    from torch import nn

    for label, count in ("4 bytes", 1), ("1 MiB", 1 << 18), ("64 MiB", 1 << 24):
        yield f"`all_reduce`, {label}", partial(torch.distributed.all_reduce, torch.zeros(count))

    def training_step(module: nn.Module, *shape: int) -> Callable[[], None]:
        model = nn.parallel.DistributedDataParallel(module)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        inputs, labels = torch.randn(shape), torch.randint(10, shape[:1])

        def step() -> None:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimizer.step()

        return step

    for width in 128, 2048:
        layers = nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)
        yield f"DDP step, MLP 784-{width}-{width}-10, batch 64", training_step(nn.Sequential(*layers), 64, 784)
    blocks = [nn.TransformerEncoderLayer(128, 4, 512, dropout=0.0, batch_first=True) for _ in range(4)]
    encoder = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32 * 128, 10))
    yield "DDP step, 4-layer transformer, batch 8 of 32 tokens", training_step(encoder, 8, 32, 128)


def run_rank(directory: Path, seconds: float) -> None:
    """Time every workload. The first rank writes the seconds per call into the directory."""
    import torch
    import torch.distributed as dist

    def duration(call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    rank, ranks = int(os.environ["PMI_RANK"]), int(os.environ["PMI_SIZE"])
    dist.init_process_group("gloo", (directory / "store").as_uri(), rank=rank, world_size=ranks)
    torch.manual_seed(rank)
    medians = {}
    for name, call in workloads():
        calls = [max(WARM_UP_CALLS, int(seconds / min(duration(call) for _ in range(WARM_UP_CALLS))))]
        dist.broadcast_object_list(calls)
        medians[name] = statistics.median(duration(call) for _ in range(min(calls[0], 2000)))
    if rank == 0:
        (directory / "medians.json").write_text(json.dumps(medians))
    dist.destroy_process_group()


def measure(interpreter: list[str], ranks: int, seconds: float) -> dict[str, float]:
    """The medians of one job."""
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if mpiexec is None:
        raise SystemExit("this needs the mpiexec of the extra: pip install '.[distributed]'")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback}
    with tempfile.TemporaryDirectory() as directory:
        program = [__file__, "--seconds", str(seconds), "--as-rank", directory]
        subprocess.run([mpiexec, "-n", str(ranks), *interpreter, *program], env=environment, check=True)
        return dict(json.loads(Path(directory, "medians.json").read_text()))


def main() -> None:
    """Run both jobs, one after the other, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0, help="about how long to time each row")
    parser.add_argument("--as-rank", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        run_rank(options.as_rank, options.seconds)
        return
    ours, theirs = (measure(each, options.ranks, options.seconds) for each in INTERPRETERS.values())
    print("| Work | rushlight, MPI (ms) | PyTorch, gloo (ms) | Speed-up |\n|---|--:|--:|--:|")
    for name in ours:
        print(f"| {name} | {ours[name] * 1e3:.3g} | {theirs[name] * 1e3:.3g} | {theirs[name] / ours[name]:.2f} |")


if __name__ == "__main__":
    main()
