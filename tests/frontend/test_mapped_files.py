"""Tensors that are misaligned in a mapped file, as they are in many `.safetensors` files."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import rushlight as torch

COUNT = 1 << 20


@pytest.fixture
def mapped(tmp_path):
    (tmp_path / "weights").write_bytes(b"odd" + np.arange(COUNT, dtype=np.float32).tobytes())
    return torch.UntypedStorage.from_file(tmp_path / "weights", False, 3 + 4 * COUNT)


def read(storage):
    return torch.asarray(storage.untyped()[3::1], dtype=torch.uint8).view(torch.float32)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_file_does_not_stay_in_memory_beside_the_copy(mapped, tmp_path):
    assert read(mapped).equal(torch.arange(COUNT).float())
    resident = re.search(rf"{tmp_path}/weights\n.*?Rss: +(\d+) kB", Path("/proc/self/smaps").read_text(), re.DOTALL)
    assert int(resident[1]) < 256


def test_what_was_written_to_the_mapping_is_kept(mapped):
    mapped[3:][:8].fill_(255)
    assert [read(mapped)[:3].isnan().tolist() for _ in range(2)] == [[True, True, False]] * 2
