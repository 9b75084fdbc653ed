import ctypes
import functools
import tempfile

from . import _machine, nvrtc

_modules = {}


def _load(image, mode=ctypes.RTLD_LOCAL):
    # The loader knows a library by its path, so no path is used twice.
    with tempfile.NamedTemporaryFile(suffix=f"-{next(_machine.handles)}.so") as file:
        file.write(image)
        file.flush()
        return ctypes.PyDLL(file.name, mode)  # which keeps the GIL, and so runs one grid at a time


@functools.cache
def _scheduler():
    image, log = nvrtc._build((nvrtc.SOURCES / "threads.c").read_text(), "-xc", "-O2")
    assert image, log
    run_grid = _load(image, ctypes.RTLD_GLOBAL).run_grid
    run_grid.argtypes = ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint, ctypes.c_char_p
    return run_grid


def get_build_version():
    return 1000 * _machine.releases.cupy + 90


def moduleLoadData(image):
    _machine.forbid_unless_relaxed("loading a module")
    _scheduler()
    _machine.counts.loads += 1
    handle = _machine.new_handle()
    _modules[handle] = _load(image)
    return handle


def moduleGetFunction(module, funcname):
    assert hasattr(_modules[module], funcname)
    return module


def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    _machine.check_handle(f)
    size = ctypes.c_int.in_dll(_modules[f], "argument_bytes").value
    assert size <= 4096
    assert 0 < grid_dim_x < 2**31
    assert (grid_dim_y, grid_dim_z, block_dim_y, block_dim_z, shared_mem_bytes, extra) == (1, 1, 1, 1, 0, 0)
    arguments = ctypes.string_at(ctypes.c_void_p.from_address(kernel_params).value, size)

    def run():
        assert _scheduler()(_modules[f].entry, grid_dim_x, block_dim_x, arguments), (
            "only some threads reached a barrier"
        )

    _machine.queue(stream).add(run)
