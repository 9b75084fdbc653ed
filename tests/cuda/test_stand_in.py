"""The emulator has the names, parameters and constants of the real CuPy. CuPy imports without a GPU."""

import functools
import importlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path

import pytest

MODULES = "cuda cuda.runtime cuda.driver cuda.nvrtc cuda.cublas cuda.cusolver cuda.nccl fft".split()


@pytest.fixture(scope="module")
def cupy():
    cupy = pytest.importorskip("cupy", reason="it needs CuPy, from the extra `cuda12` or `cuda13`")
    if hasattr(cupy, "EMULATED"):
        pytest.skip("the emulator is on the path")
    spec = importlib.util.spec_from_file_location("stand_in", Path(__file__).parent / "emulator/cupy/__init__.py")
    spec.loader.exec_module(sys.modules.setdefault("stand_in", importlib.util.module_from_spec(spec)))
    return cupy


def parameters(function):
    """The names. Cython keeps a signature in the first line of the docstring."""
    try:
        names = list(inspect.signature(function).parameters)
    except ValueError:
        listed = re.search(r"\((.*)\)", function.__doc__.partition("\n")[0])[1]
        names = [each.partition("=")[0].split()[-1] for each in listed.split(",") if each.strip(" *")]
    return [name for name in names if name != "self"]


def compare(ours, theirs, name):
    if isinstance(ours, int):
        assert ours == theirs, name
    elif isinstance(ours, type):
        for key, member in vars(ours).items():
            if not key.startswith("_"):
                compare(member, getattr(theirs, key), f"{name}.{key}")
        if "__init__" in vars(ours):
            assert parameters(ours) == parameters(theirs)[: len(parameters(ours))], name
    elif callable(ours):
        assert parameters(ours) == parameters(theirs), name


@pytest.mark.parametrize("name", MODULES)
def test_a_module_matches(cupy, name):
    ours, last = importlib.import_module(f"stand_in.{name}"), name.rpartition(".")[2]
    try:
        theirs = getattr(__import__(f"cupy.{name}".rpartition(".")[0], fromlist=[last]), last)
    except ImportError as error:
        pytest.skip(str(error))
    if not getattr(theirs, "available", True):
        pytest.skip("its library is not installed")
    for key, member in vars(ours).items():
        origin = getattr(member.func if isinstance(member, functools.partial) else member, "__module__", None)
        if not key.startswith("_") and (isinstance(member, int) or origin == ours.__name__):
            compare(member, getattr(theirs, key), key)
