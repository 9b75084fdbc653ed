import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import rushlight as torch
from rushlight import cuda
from rushlight_cuda._cache import cached

without_a_gpu = pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")


@without_a_gpu
def test_probes_answer():
    assert (cuda.device_count(), cuda.is_initialized(), cuda.is_bf16_supported()) == (0, False, False)
    assert (cuda.memory_allocated(), cuda.max_memory_reserved(), cuda.empty_cache()) == (0, 0, None)
    with cuda.stream(None), cuda.device(None), cuda.device_of(x := torch.ones(1, pin_memory=True)):
        assert x.pin_memory() is x
    assert not x.is_pinned()
    assert not hasattr(x, "__cuda_array_interface__")


@without_a_gpu
@pytest.mark.parametrize("use", [cuda.Stream, cuda.synchronize, cuda.get_device_name, lambda: cuda.Event().record()])
def test_uses_say_what_is_missing(use):
    with pytest.raises(RuntimeError, match=r"the device 'cuda' is unavailable: .*(CuPy|GPU)"):
        use()


@without_a_gpu
def test_a_cuda_array_is_not_read_as_host_memory():
    interface = {"shape": (1,), "typestr": "<f4", "data": (256, False), "version": 3}
    with pytest.raises(RuntimeError, match="'cuda' is unavailable"):
        torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface))


def test_a_broken_cupy_spoils_only_cuda(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcuda is missing')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "rushlight", "devices"]
    listing = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    assert "unavailable: CuPy could not be imported: libcuda is missing" in listing


def test_the_spellings_of_tf32_agree():
    matmul = torch.backends.cuda.matmul
    try:
        matmul.fp32_precision = "tf32"
        assert (matmul.allow_tf32, torch.get_float32_matmul_precision()) == (True, "high")
    finally:
        matmul.allow_tf32 = False
    assert (torch.plugin.preferences.tf32, torch.get_float32_matmul_precision()) == (False, "highest")


def test_the_cache_builds_once_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CUDA_CACHE", str(tmp_path))
    assert (cached("key", lambda: b"first"), cached("key", lambda: b"second")) == (b"first", b"first")
    [entry] = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert (cached("key", lambda: b"third"), cached("key", lambda: b"fourth")) == (b"third", b"third")
    monkeypatch.setenv("RUSHLIGHT_CUDA_CACHE", str(entry / "unwritable"))
    assert cached("key", lambda: b"fifth") == b"fifth"
