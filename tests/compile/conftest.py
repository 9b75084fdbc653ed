import pytest

import rushlight as torch


@pytest.fixture(autouse=True)
def _no_segments(small_launches_wait):
    torch.compiler.reset()
