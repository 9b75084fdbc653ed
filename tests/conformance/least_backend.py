"""The least that docs/backends.md allows: three dtypes, raw bytes for memory, and only the calls that must be accepted.

It asserts what the guide promises, and its launches wait in a queue until something asks for a result.
"""

import math

import numpy as np

from rushlight.plugin import Backend, Scalar, bool_, float32, int32


class Buffer:
    def __init__(self, dtype, count):
        self.dtype, self.count, self.data = dtype, count, bytearray(b"\x01" * (count * dtype.itemsize))

    def flat(self):
        return np.frombuffer(self.data, self.dtype.numpy)

    def at(self, offset, spec):
        assert spec.dtype is self.dtype
        assert offset >= 0
        assert offset + spec.span <= self.count
        steps = [
            stride * self.dtype.itemsize * (size > 1) for size, stride in zip(spec.shape, spec.strides, strict=True)
        ]
        return np.ndarray(spec.shape, self.dtype.numpy, self.data, offset * self.dtype.itemsize, steps)


def fmod(a, b):
    if b.dtype.kind == "i" and not b.all():
        raise ZeroDivisionError
    return np.fmod(a, b)


def locate(table, index, wrap):
    size = table.shape[-1]
    if index.max() >= size or index.min() < -size * wrap:
        raise IndexError("index out of bounds")
    return *np.indices(index.shape, sparse=True), index


def put(target, index, value, wrap, accumulate):
    if accumulate:
        np.add.at(target, locate(target, index, wrap), value)
    else:
        target[locate(target, index, wrap)] = value


FUNCTIONS = {name: getattr(np, name) for name in "add where floor sqrt exp log sin cos matmul".split()} | {
    "copy": lambda x: x,
    "mul": np.multiply,
    "div": np.divide,
    "idiv": lambda a, b: (a - fmod(a, b)) // b,
    "fmod": fmod,
    "pow": lambda a, b: np.power(a.ravel(), b.ravel()).reshape(a.shape),
    "lt": np.less,
    "eq": np.equal,
    "and": np.bitwise_and,
    "xor": np.bitwise_xor,
    "sum": lambda x: x.sum(-1, x.dtype),
    "max": lambda x: x.max(-1),
    "argsort": lambda x: np.argsort(x, stable=True),
    "take": lambda source, index, wrap: source[locate(source, index, wrap)],
    "put": put,
}


class LeastBackend(Backend):
    contract = 1
    dtypes = frozenset({bool_, int32, float32})
    index_dtype = int32

    def __init__(self, device):
        super().__init__(device)
        self.queue = []

    def allocate(self, dtype, count):
        assert dtype in self.dtypes
        assert count > 0
        return Buffer(dtype, count)

    def upload(self, storage, offset, values):
        assert values.dtype == storage.dtype.numpy
        assert values.ndim == 1
        kept = values.copy()
        self.queue.append(lambda: np.copyto(storage.flat()[offset : offset + kept.size], kept))

    def download(self, storage, offset, count):
        self.synchronize()
        return storage.flat()[offset : offset + count].copy()

    @np.errstate(all="ignore")
    def synchronize(self):
        queue, self.queue, faults = self.queue, [], []
        for work in queue:
            try:
                work()
            except (IndexError, ZeroDivisionError) as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def prepare(self, call):
        name, arrays = call.kernel.name, [each for each in call.outputs + call.inputs if not isinstance(each, Scalar)]
        assert all(math.prod(each.shape) > 0 and min(each.strides, default=0) >= 0 for each in arrays)
        if name not in FUNCTIONS or len(arrays) < len(call.outputs + call.inputs):
            return None
        if name != "copy" and not call.uniform:
            return None
        if name not in ("copy", "take", "put") and not (call.contiguous and call.dtype is not bool_):
            return None

        def run(out, *inputs):
            if name == "put":
                put(out, *inputs, **call.attributes)
            else:
                out[...] = FUNCTIONS[name](*inputs, **call.attributes)

        def launch(*arguments):
            views = [storage.at(offset, spec) for storage, offset, spec in call.bind(arguments)]
            self.queue.append(lambda: run(*views))

        return launch
