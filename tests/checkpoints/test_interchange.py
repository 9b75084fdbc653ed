"""Objects pass between PyTorch and `rushlight run`, by plain pickles and by `save`, and compute the same."""

import io
import re
import subprocess
import sys
from pathlib import Path

import rushlight as torch

PROGRAM = Path(__file__).parent / "programs/saved_objects.py"
RUN = "-m", "rushlight", "run"


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_both_ways(oracle, tmp_path):
    python(PROGRAM, "torch", "--write", tmp_path / "theirs")
    python(*RUN, PROGRAM, "torch", "--check", tmp_path / "theirs", "--write", tmp_path / "ours")
    python(PROGRAM, "torch", "--check", tmp_path / "ours")


def test_our_own_need_no_pytorch(tmp_path):
    python(PROGRAM, "rushlight", "--write", tmp_path / "ours", "--check", tmp_path / "ours")


def test_every_layer_and_optimiser_is_among_the_samples():
    words = set(re.findall(r"\w+", PROGRAM.with_suffix(".txt").read_text(encoding="utf-8")))
    for namespace, base in (torch.nn, torch.nn.Module), (torch.optim, torch.optim.Optimizer):
        classes = {name for name, each in vars(namespace).items() if isinstance(each, type) and issubclass(each, base)}
        assert classes - words <= {"Module", "Optimizer", "RNNBase", "RNNCellBase"}


class Versioned(torch.Tensor):
    def __reduce_ex__(self, protocol):
        return super().__reduce_ex__(protocol)


def test_a_subclass_that_extends_the_reduction_keeps_its_storage():
    base = torch.arange(4.0)
    torch.save([base, base[2:].as_subclass(Versioned)], file := io.BytesIO())
    whole, tail = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    whole.zero_()
    assert (type(tail), tail.tolist()) == (Versioned, [0, 0])


def test_a_slice_leaves_its_storage_behind_under_run_too():
    program = "import pickle, torch; assert len(pickle.dumps(torch.zeros(1000, 1000)[0, :10])) < 1000"
    python(*RUN, "-c", program)
