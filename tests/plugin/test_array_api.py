"""ArrayApiBackend over array-api-strict, which refuses whatever the standard does not promise."""

import array_api_compat
import numpy as np
import pytest

from rushlight import plugin
from rushlight._dispatch.array import Array, restride
from rushlight._dispatch.running import run, write
from rushlight._dispatch.transfer import from_host, to_host
from rushlight.plugin._device import resolve

xp = pytest.importorskip("array_api_strict")


class StrictBackend(plugin.ArrayApiBackend):
    contract = 1
    library = "array_api_strict"


class ImmutableBackend(StrictBackend):
    """Never changes an array, as a backend over JAX cannot."""

    def assign(self, array, key, values):
        return super().assign(xp.asarray(array, copy=True), key, values)


@pytest.fixture(scope="module", autouse=True)
def _registered():
    plugin.register("strict", StrictBackend)
    plugin.register("immutable", ImmutableBackend)


@pytest.fixture(params=["strict", "immutable"])
def device(request):
    return resolve(request.param)


def upload(values, device, dtype=np.float32):
    return from_host(Array, np.asarray(values, dtype), device)


def test_dtypes_and_devices_are_those_of_the_library():
    backend = resolve("strict")._backend
    assert backend.dtypes == plugin.DTYPES - plugin.HALVES
    assert backend.index_dtype is plugin.int64
    assert backend.device_count() == len(xp.__array_namespace_info__().devices()) > 1
    assert to_host(run(Array, "neg", upload([1, 2], resolve("strict:1")))).tolist() == [-1, -2]


def test_a_write_through_a_view_reaches_its_base_and_nothing_else(device):
    base = upload(np.arange(12), device)
    copy = run(Array, "copy", base)
    write("copy", restride(Array, base, (2, 2), (1, 6), 1), upload([[-1, -2], [-3, -4]], device))
    assert to_host(base).tolist() == [0, -1, -3, 3, 4, 5, 6, -2, -4, 9, 10, 11]
    assert to_host(copy).tolist() == list(range(12))


def test_put_adds_every_duplicate_without_cancellation(device):
    target = upload(np.zeros(50_000), device)
    index, values = upload([-1, 0, 7, -1, 7, 7], device, np.int64), upload([1, 1e30, 1, 2, 2, 4], device)
    write("put", target, index, values, wrap=True, accumulate=True)
    result = to_host(target)
    assert np.flatnonzero(result).tolist() == [0, 7, 49_999]
    assert result[[0, 7, -1]].tolist() == [np.float32(1e30), 7, 3]


def test_a_bad_index_writes_nothing(device):
    target = upload([1, 2, 3], device)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        write("put", target, upload([0, 3], device, np.int64), 9.0, wrap=True, accumulate=False)
    assert to_host(target).tolist() == [1, 2, 3]


def test_transfers_share_no_memory(device):
    values = np.ones(3, np.float32)
    array = from_host(Array, values, device)
    values[0] = to_host(array)[1] = 5
    assert to_host(array).tolist() == [1, 1, 1]


def test_a_missing_library_makes_the_device_unavailable():
    plugin.register("absent", type("Absent", (StrictBackend,), {"library": "a_missing_library"}))
    with pytest.raises(plugin.PluginError, match="'absent' is unavailable: a_missing_library cannot be imported"):
        resolve("absent")


def test_immutable_arrays_need_assign(monkeypatch):
    monkeypatch.setattr(array_api_compat, "is_writeable_array", lambda array: False)
    plugin.register("frozen", type("Frozen", (StrictBackend,), {}))
    with pytest.raises(plugin.PluginError, match="immutable, so the backend must override assign"):
        upload([1], resolve("frozen"))
