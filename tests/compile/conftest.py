import pytest

import rushlight as torch
from rushlight._dispatch import shortcuts

collect_ignore_glob = [] if shortcuts.BUILT else ["*"]


@pytest.fixture(autouse=True)
def _no_segments(small_launches_wait):
    torch.compiler.reset()
