import runpy
from pathlib import Path

from rushlight.plugin import KERNELS

TOOL = Path(__file__).parents[2] / "tools/kernel_reference.py"


def test_the_page_is_current_and_has_one_row_for_each_kernel():
    tool = runpy.run_path(str(TOOL))
    page = tool["TARGET"].read_text("utf-8")
    assert page == tool["reference"](), "docs/kernels.md is stale: run python tools/kernel_reference.py"
    assert [line.split("`")[1] for line in page.splitlines() if line.startswith("| `")] == list(KERNELS)


def test_at_most_25_kernels_are_required():
    assert sum(kernel.required for kernel in KERNELS.values()) <= 25
