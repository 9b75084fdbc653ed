"""cuBLAS while a graph is being recorded. The library allows that but CuPy's bindings refuse, so these go past them."""

from __future__ import annotations

import ctypes
import sys
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

from rushlight_cuda._cupy.releases import cuda_release

if TYPE_CHECKING:
    from rushlight_cuda._capture import Capture
    from rushlight_cuda._cupy.driver import Driver

_MATRICES = c_void_p, c_int, c_int, c_longlong  # address, data type, leading dimension and stride
_GEMM = c_void_p, *[c_int] * 5, c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES, c_int, c_int, c_int


def _check(status: int, function: Any, arguments: object) -> int:
    if status:
        raise RuntimeError(f"{function.__name__} failed with status {status} while a CUDA graph was being recorded")
    return status


class CapturedBlas:
    """Takes over a handle that CuPy has made, and so uses the copy of the library that CuPy has loaded."""

    def __init__(self, driver: Driver, handle: int) -> None:
        self._driver, self._handle = driver, handle
        name = "cublas64_{}.dll" if sys.platform == "win32" else "libcublas.so.{}"
        self._library = ctypes.CDLL(name.format(cuda_release()))
        self._set_stream = self._function("cublasSetStream_v2", c_void_p, c_void_p)
        self._set_workspace = self._function("cublasSetWorkspace_v2", c_void_p, c_void_p, c_size_t)
        self._gemm = self._function("cublasGemmStridedBatchedEx", *_GEMM)
        self._workspace_bytes = 32 << 20 if driver.properties.major >= 9 else 4 << 20  # as cuBLAS's manual advises

    def _function(self, name: str, *parameters: Any) -> Any:
        function = getattr(self._library, name)
        function.argtypes, function.errcheck = parameters, _check
        return function

    def gemm(self, capture: Capture, *arguments: int) -> None:
        """Record cublasGemmStridedBatchedEx, with what follows the handle. Factors on the host are read now."""
        capture.require_own(self._driver)
        self._driver.activate()
        if capture.workspace is None:  # each graph has its own, since two may replay at once
            workspace = capture.allocate(self._driver, self._workspace_bytes)
            self._set_stream(self._handle, capture.stream.handle)  # first, as it resets the workspace
            self._set_workspace(self._handle, workspace.ptr, self._workspace_bytes)
            capture.workspace = workspace
        self._gemm(self._handle, *arguments)
