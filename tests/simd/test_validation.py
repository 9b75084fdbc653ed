"""Whatever reaches the extension from Python raises, and touches no memory that it should not."""

import numpy as np
import pytest

from rushlight.plugin import KERNELS, Call, Device, Kernel, Scalar, Spec, float32, float64


@pytest.fixture
def backend(native):
    return Device("simd")._backend


def spec(*shape, strides=None, dtype=float32):
    return Spec(Device("simd"), dtype, shape, strides or (1,) * len(shape))


def call(name, out, *inputs):
    return Call(KERNELS[name], float32, (out,), inputs, {}, fresh=False)


def test_a_launch_checks_its_arguments(backend):
    negate, storage = backend.prepare(call("neg", spec(4), spec(4, strides=(2,)))), backend.allocate(float32, 8)
    negate(backend.allocate(float32, 8), 4, storage, 1)
    for offsets in ((5, 0), (0, 2), (-1, 0), (0, 2**63 - 1), (0, -(2**63))):
        with pytest.raises(ValueError, match="out of bounds for a storage of 8"):
            negate(storage, offsets[0], storage, offsets[1])
    with pytest.raises(OverflowError):
        negate(storage, 2**64, storage, 0)
    for arguments in (
        (storage, 0),
        (storage, 0, np.zeros(8), 0),
        (storage, 0.0, storage, 0),
        (storage, 0, backend.allocate(float64, 8), 0),
    ):
        with pytest.raises(TypeError):
            negate(*arguments)
    with pytest.raises(ValueError, match="read-only"):
        negate(backend.adopt(np.frombuffer(bytes(32), np.float32)), 0, storage, 0)
    with pytest.raises(TypeError):
        backend.prepare(call("neg", spec(4), Scalar(float32)))(storage, 0, "1", 0)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: call("add", spec(4), spec(4)), "do not match its signature"),
        (lambda: call("neg", spec(4), spec(5)), "shapes do not match"),
        (lambda: call("neg", spec(4), spec(4, 1)), "ranks do not match"),
        (lambda: call("neg", spec(0), spec(0)), "empty"),
        (lambda: call("neg", spec(4), spec(4, strides=(-1,))), "negative stride"),
        (lambda: call("neg", spec(4, dtype=float64), spec(4)), "wrong dtype"),
        (lambda: call("sum", spec(), Scalar(float32)), "can be a scalar"),
        (lambda: call("matmul", spec(2, 2), spec(2, 3), spec(4, 2)), "shapes do not match"),
    ],
)
def test_a_malformed_call_is_refused(backend, make, reason):
    with pytest.raises(ValueError, match=reason):
        backend.prepare(make())


def test_an_absurd_call_is_out_of_memory(backend):
    with pytest.raises(MemoryError):
        backend.prepare(call("neg", spec(4), spec(4, strides=(2**62,))))


def test_an_unknown_kernel_is_declined(backend):
    kernel = Kernel("unheard_of", "x: T -> out: T", frozenset({float32}), "")
    assert backend.prepare(Call(kernel, float32, (spec(4),), (spec(4),), {}, fresh=True)) is None


def test_transfers_stay_in_bounds(backend):
    storage = backend.allocate(float32, 8)
    with pytest.raises(ValueError, match="buffer"):
        backend.download(storage, 6, 3)
    with pytest.raises(ValueError, match="does not have 12 bytes"):
        backend.upload(storage, 6, np.zeros(3, np.float32))


@pytest.mark.parametrize("bad", [5, -6, -(2**63), 2**63 - 1])
def test_a_bad_index_is_named_and_writes_nothing(launch, native, bad):
    native.set_num_threads(3)
    index, table = np.zeros(100000, np.int64), np.zeros(5)
    index[[70000, 90000]] = bad, 99
    tables = np.lib.stride_tricks.as_strided(table, (index.size, 5), (0, 8))
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for a dimension with size 5"):
        launch("take", np.empty(index.size), tables, index, wrap=True)
    with pytest.raises(IndexError, match=f"index {bad} is"):
        launch("put", tables, index, np.float64(1), wrap=True, accumulate=False)
    assert not table.any()


@pytest.mark.parametrize("k", [70, 400])
@pytest.mark.parametrize("n", [300, 600000])
def test_a_wrong_count_of_true_elements_overruns_nothing(launch, instruction_set, k, n):
    out = np.full(k + 64, -1)
    launch("nonzero", out[:k], np.arange(n) < 300, k=k)
    assert out.tolist() == [*range(min(k, 300)), *[0] * (k - 300), *[-1] * 64]
    packed = np.full(k + 64, -1)
    launch("compress", packed[:k], np.arange(n), np.arange(n) < 300, k=k)
    assert np.array_equal(packed, out)
    assert launch("decompress", np.full(n, -1), np.ones(k, np.int64), np.arange(n) < 300).sum() == min(k, 300)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_never_traps(launch, dtype):
    lowest = np.full(3, np.iinfo(dtype).min, dtype)
    for name, expected in (("idiv", lowest), ("floor_divide", lowest), ("fmod", 0), ("remainder", 0)):
        assert (launch(name, np.empty_like(lowest), lowest, dtype(-1)) == expected).all()
        with pytest.raises(ZeroDivisionError):
            launch(name, np.empty_like(lowest), lowest, np.array([1, 1, 0], dtype))
