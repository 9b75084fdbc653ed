import os

import pytest


@pytest.fixture(scope="session")
def oracle():
    """PyTorch. Without it a test is skipped, unless RUSHLIGHT_REQUIRE_ORACLE is set."""
    if os.environ.get("RUSHLIGHT_REQUIRE_ORACLE"):
        import torch

        return torch
    return pytest.importorskip("torch", reason="the differential tests need PyTorch")
