"""Each task gives the answer that it gave on PyTorch. `.ci/libraries` runs this where rushlight is the only `torch`.

`python tests/libraries/test_libraries.py`, with PyTorch and all of the libraries installed, records the answers again.
"""

import contextlib
import importlib.util
import json
import random
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).resolve().parent
RECORD = HERE / "pytorch-2.13.json"
RECORDED = json.loads(RECORD.read_text())


def flattened(value):
    value = value.tolist() if hasattr(value, "tolist") else value
    return [leaf for each in value for leaf in flattened(each)] if isinstance(value, (list, tuple)) else [value]


def answer_of(name):
    spec = importlib.util.spec_from_file_location("tasks", HERE / "tasks.py")
    tasks = sys.modules["tasks"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(tasks)
    for seed in random.seed, np.random.seed, tasks.torch.manual_seed:
        seed(0)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return flattened(getattr(tasks, name)())


@pytest.mark.parametrize("name", RECORDED)
def test_a_library_gives_pytorchs_answer(name):
    if not importlib.util.find_spec(name.partition("__")[0]):
        pytest.skip("the library is not installed; .ci/libraries installs it")
    expected = [pytest.approx(each, rel=1e-3, abs=1e-6) if type(each) is float else each for each in RECORDED[name]]
    assert answer_of(name) == expected


def test_the_manual_lists_the_versions_that_are_tested():
    requirements = "".join(map(Path.read_text, HERE.glob("requirements*.txt")))
    pinned = re.findall(r"(\S+)==(\S+)", requirements)
    listed = re.findall(r"\n\| ([\w-]+) \| ([\d.]+) \|", (HERE.parents[1] / "docs/libraries.md").read_text())
    assert sorted(listed) == sorted(pinned)
    assert len(pinned) == len({name.partition("__")[0] for name in RECORDED})


if __name__ == "__main__":
    names = re.findall(r"^def (\w+)\(\)", (HERE / "tasks.py").read_text(), re.MULTILINE)
    lines = [
        f'"{name}": {json.dumps([float(f"{x:.6g}") if isinstance(x, float) else x for x in answer_of(name)])}'
        for name in names
        if importlib.util.find_spec(name.partition("__")[0])
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
