"""What must hold for an installed package to work wherever its metadata says that it does."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_c_code_means_the_same_under_every_pythons_headers():
    """One wheel serves Python 3.11 and later, whichever of them built it.

    From 3.12 the Py_RETURN_ macros take no reference, which 3.11 needs. From 3.13 a format with `#` calls functions
    that refuse it in 3.11.
    """
    sources = [path for folder in ("core/csrc", "backends/c_simd/csrc") for path in (ROOT / folder).rglob("*.[ch]")]
    assert sources
    unportable = re.compile(r'\bPy_RETURN_\w+|"[^"\s]*[syzUu]#[^"\s]*"')
    assert {path.name: found for path in sources if (found := unportable.findall(path.read_text()))} == {}


def test_nothing_installs_rushlight_by_name():
    """No index has it, so the name would fail, or bring a stranger's package."""
    folders = "backends", "benchmarks", "conformance", "core", "docs", "examples", "tools"
    files = [*ROOT.glob("*.md"), *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    by_name = re.compile(r"pip install\b[^\n#`]* ['\"]?rushlight(?![\w/-])")
    assert [path for path in files if path.suffix in (".md", ".py", ".sh") and by_name.search(path.read_text())] == []
