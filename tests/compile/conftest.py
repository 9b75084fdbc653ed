import pytest

import rushlight as torch


@pytest.fixture(autouse=True)
def _no_segments():
    torch.compiler.reset()
