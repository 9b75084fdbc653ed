"""Jobs across two network namespaces, which share only a virtual cable. Making them takes root's rights."""

import json
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

ADDRESSES = "10.77.0.1", "10.77.0.2"


def ip(arguments):
    return subprocess.run(["ip", *arguments.split()], capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def namespaces():
    trial = ["unshare", "--net", "--mount", "true"]
    if not shutil.which("ip") or not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make namespaces")
    names = [f"rushlight-{uuid.uuid4().hex}" for _ in ADDRESSES]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add name eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev eth0")
            ip(f"-n {name} link set dev eth0 up")
            ip(f"-n {name} link set dev lo up")
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)


@pytest.fixture
def machines(namespaces):
    """For each, the command that runs another there, with no memory in common either."""
    own_memory = ["unshare", "--ipc", "--mount", "sh", "-c", 'mount -t tmpfs shm /dev/shm && exec "$@"', "-"]
    return [["ip", "netns", "exec", name, *own_memory] for name in namespaces]


def test_collectives(launchers, machines):
    """The machines have different numbers of ranks."""
    options = "torchrun", "--nnodes=2", f"--master-addr={ADDRESSES[0]}"
    nodes = [
        launchers.start(
            *options, f"--node-rank={node}", f"--nproc-per-node={node + 1}", "collectives.py", inside=inside
        )
        for node, inside in enumerate(machines)
    ]
    first, _ = map(launchers.finish, nodes)
    source = (Path(__file__).parent / "programs" / "collectives.py").read_text(encoding="utf-8")
    assert re.findall(r"passed (\w+)", first) == re.findall(r"^def (check_\w+)", source, re.MULTILINE)


def test_a_rank_is_killed_and_both_machines_start_again(launchers, machines, namespaces):
    """In the end rank 0 exits as soon as it has sent 4 MB, which must cross the cable."""
    options = "torchrun", "--nnodes=2", "--max-restarts=1", "--rdzv-backend=c10d", f"--rdzv-endpoint={ADDRESSES[1]}"
    failure = "if os.environ['TORCHELASTIC_RESTART_COUNT'] == '0': die() if rank else idle()"
    exchange = "dist.broadcast(sent := torch.full([10**6], 2.0 - rank), 0); say(rank, sent.sum().item())"

    def received():
        return json.loads(ip(f"-n {namespaces[0]} -s -j link show eth0"))[0]["stats64"]["rx"]["bytes"]

    before = received()
    nodes = [launchers.start(*options, "rank.py", "init()", failure, exchange, inside=inside) for inside in machines]
    for rank, output in zip((1, 0), map(launchers.finish, nodes), strict=True):
        assert "was ended by SIGKILL. Restart 1 of 1" in output
        assert output.endswith(f"{rank} 2000000.0\n")
    assert received() - before > 4 * 10**6


def test_a_killed_rank_is_noticed_without_a_launcher(launchers, machines):
    place = {"MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": 29500, "WORLD_SIZE": 2}
    program = "rank.py", "init(); gathered(rank); os.kill(os.getpid(), 9) if rank else dist.recv(torch.ones(1), 1)"
    other, killed = (
        launchers.start(*program, inside=inside, RANK=rank, **place) for rank, inside in enumerate(machines)
    )
    launchers.finish(killed, -9)
    assert "rank 0 waits in recv, but rank 1 has exited" in launchers.finish(other, 1)
