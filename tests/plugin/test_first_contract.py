"""A plugin that was written from the first release's manual goes on working. So the plugins here are never edited."""

import math

import numpy as np
import pytest

import rushlight as torch
from rushlight import plugin
from rushlight.plugin import ArrayApiBackend, Backend, Scalar, float32, hookimpl, register

UFUNCS = {
    **{name: getattr(np, name) for name in "add fmod floor sqrt exp log sin cos".split()},
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "lt": np.less,
    "eq": np.equal,
    "where": np.where,
    "and": np.bitwise_and,
    "xor": np.bitwise_xor,
    "idiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "sum": lambda x: x.sum(-1),
    "max": lambda x: x.max(-1),
    "argsort": lambda x: x.argsort(kind="stable"),
    "copy": np.asarray,
    "matmul": np.matmul,
}


def elements(storage, offset, spec):
    if isinstance(spec, Scalar):
        return np.array(storage, spec.dtype.numpy)
    size = spec.dtype.itemsize
    strides = [stride * size * (length > 1) for length, stride in zip(spec.shape, spec.strides, strict=True)]
    return np.ndarray(spec.shape, spec.dtype.numpy, storage.view(np.uint8), offset * size, strides)


class Least(Backend):
    contract = 1
    dtypes = frozenset(each for each in plugin.DTYPES if each.name in ("bool", "int32", "int64", "float32"))
    index_dtype = plugin.int64

    def allocate(self, dtype, count):
        return np.empty(count, dtype.numpy)

    def upload(self, storage, offset, values):
        storage[offset : offset + values.size] = values

    def download(self, storage, offset, count):
        return storage[offset : offset + count].copy()

    def prepare(self, call):
        name = call.kernel.name
        assert call.fresh in (True, False)
        assert len(call.input_dtypes) == len(call.inputs)
        assert call.outputs[0].numel == math.prod(call.outputs[0].shape)
        assert call.outputs[0].device.type == "first_least"
        assert call.dtype in self.dtypes
        lookup = name in ("take", "put") and call.uniform
        if not (name == "copy" or lookup or (name in UFUNCS and call.uniform and call.contiguous)):
            return None

        @np.errstate(all="ignore")
        def launch(*arguments):
            out, *inputs = [elements(*operand) for operand in call.bind(arguments)]
            if name == "take":
                out[...] = inputs[0][*np.indices(out.shape, sparse=True), inputs[1]]
            elif name == "put":
                places = *np.indices(out.shape[:-1], sparse=True), inputs[0]
                np.add.at(out, places, inputs[1]) if call.attributes["accumulate"] else out.__setitem__(
                    places, inputs[1]
                )
            else:
                out[...] = UFUNCS[name](*inputs)

        return launch


class Adapted(ArrayApiBackend):
    contract = 1
    library = "numpy"

    def prepare(self, call):
        return None if call.kernel.name == "tanh" else super().prepare(call)


@hookimpl
def rushlight_backend():
    return Least


@pytest.mark.parametrize(("device", "backend"), [("first_least", rushlight_backend()), ("adapted", Adapted)])
def test_a_model_trains(device, backend):
    def trained(device):
        torch.manual_seed(0)
        layers = torch.nn.Embedding(5, 4), torch.nn.LayerNorm(4), torch.nn.Linear(4, 5), torch.nn.Tanh()
        model, tokens = torch.nn.Sequential(*layers).to(device), torch.tensor([0, 3, 3, 1], device=device)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(tokens), tokens.flip(0)).backward()
            optimizer.step()
        return [each.cpu() for each in (*model.parameters(), *model(tokens).sort())]

    register(device, backend)
    torch.testing.assert_close(trained(device), trained("cpu"), rtol=1e-4, atol=1e-5)


def test_no_kernel_has_become_required():
    assert {name for name, kernel in plugin.KERNELS.items() if kernel.required} <= {*UFUNCS, "take", "put"}


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (
            plugin,
            """BOOLS COMPLEXES CONTRACT_VERSION DTYPES FLOATS HALVES INTEGERS KERNELS REALS Call Communicator DType
            Device GpuBackend GpuEvent GpuProperties GpuStream Kernel Launch MemoryStats Operand PluginError Spec
            bfloat16 bool_ complex64 complex128 compute_dtype float16 float64 from_numpy_dtype
            int8 int16 int32 uint8""",
        ),
        (
            Backend,
            """unavailable describe device_count current_device copy_from_peer synchronize get_num_threads
            set_num_threads allocator empty_cache memory_stats host_view adopt address to_dlpack from_dlpack
            reinterpret""",
        ),
        (ArrayApiBackend, "assign"),
        (plugin.KERNELS["take"], "name meaning addresses required"),
        (plugin.preferences, "tf32 deterministic"),
        (float32, "name itemsize numpy"),
    ],
    ids=["plugin", "Backend", "ArrayApiBackend", "Kernel", "preferences", "DType"],
)
def test_the_manuals_other_names_remain(owner, names):
    assert [name for name in names.split() if not hasattr(owner, name)] == []
