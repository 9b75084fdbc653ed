"""The arguments of `export`, its files, and what it refuses."""

import dataclasses
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnxruntime
import pytest

import rushlight as torch
from rushlight import nn
from rushlight.export import Dim
from rushlight.onnx import _program
from rushlight.onnx.errors import OnnxExporterWarning, SymbolicValueError, UnsupportedOperatorError


def declared(values):
    return {each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in values}


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    nothing: None
    same: torch.Tensor


class Nested(nn.Module):
    def forward(self, pair, factor, *, extras):
        return Result(pair[0] * factor + pair[1] + extras["shift"], None, pair[0])


def test_nested_arguments_and_results():
    args, kwargs = ([torch.ones(2, 3), torch.ones(3)], 2), {"extras": {"shift": torch.ones(2, 1)}}
    rows = {0: Dim("rows")}
    program = torch.onnx.export(
        Nested(), args, kwargs=kwargs, dynamic_shapes={"pair": [rows, None], "factor": None, "extras": {"shift": rows}}
    )
    graph = program.model_proto.graph
    assert declared(graph.input) == {"pair_0": ["rows", 3], "pair_1": [3], "extras_shift": ["rows", 1]}
    assert declared(graph.output) == {"output_0": ["rows", 3], "output_1": ["rows", 3]}
    total, same = program([torch.ones(5, 3), torch.ones(3)], 2, extras={"shift": torch.ones(5, 1)})
    assert total.equal(torch.full((5, 3), 4.0))
    assert same.equal(torch.ones(5, 3))


def test_names_are_kept_as_they_are(exported):
    options = {
        "input_names": ["weight", "spare"],
        "output_names": ["ü/: 0"],
        "dynamo": False,
        "do_constant_folding": True,
    }
    graph = exported(
        nn.Linear(2, 3), torch.ones(4, 2), dynamic_axes={"weight": {0: "a b"}, "ü/: 0": {0: "n"}}, **options
    )
    assert declared(graph.proto.graph.input) == {"weight": ["a b", 2]}
    assert declared(graph.proto.graph.output) == {"ü/: 0": ["n", 3]}
    graph.agrees(torch.randn(7, 2))


def test_a_size_may_follow_another(exported):
    size = Dim("size", max=50)
    graph = exported(lambda a, b: a + b[1::2], (torch.ones(3), torch.ones(7)), dynamic_shapes=[[size], [2 * size + 1]])
    graph.agrees(torch.randn(20), torch.randn(41))


def test_auto_leaves_static_what_cannot_change(exported):
    graph = exported(
        lambda x: sum(x.unbind(1)) @ torch.ones(4), (torch.ones(2, 3, 4),), dynamic_shapes=[[Dim.AUTO] * 3]
    )
    assert declared(graph.proto.graph.input) == {"x": ["x_dim0", 3, 4]}


@pytest.mark.parametrize("wrap", ["compile", "script", "trace", "export"])
def test_wrapped_models(wrap):
    model, x = nn.Sequential(nn.Linear(2, 3), nn.Tanh()).eval(), torch.randn(4, 2)
    wrapped = {
        "compile": lambda: torch.compile(model),
        "script": lambda: torch.jit.script(model),
        "trace": lambda: torch.jit.trace(model, x),
        "export": lambda: torch.export.export(model, (x,)),
    }[wrap]()
    program, other = torch.onnx.export(wrapped, (x,), dynamic_shapes=[{0: "batch"}]), torch.randn(9, 2)
    torch.testing.assert_close(program(other)[0], model(other))


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.asked, self.table = nn.BatchNorm1d(3), nn.Dropout(), [], None
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("power", torch.tensor(2))
        self.register_buffer("cache", torch.zeros(32, 3))

    def forward(self, x):
        self.asked.append(torch.onnx.is_in_onnx_export())
        assert self.asked[-1]
        self.calls += 1
        if self.table is None or len(self.table) < len(x):
            self.table = torch.arange(len(x))[:, None]
        self.cache[: len(x)] = self.drop(self.norm(x.add_(1)))
        return self.cache[: len(x)] ** self.power.item() + self.table[: len(x)]


def test_the_model_its_inputs_and_the_generator_stay_as_they_were():
    model, x = Caching(), torch.zeros(4, 3)
    model.norm.eval()
    before, state = {name: each.clone() for name, each in model.state_dict().items()}, torch.get_rng_state()
    program = torch.onnx.export(model, (x,), dynamic_axes={"x": [0]})
    torch.testing.assert_close(model.state_dict(), before)
    assert (model.training, model.norm.training, model.asked, model.table) == (True, False, [], None)
    assert not x.any()
    assert torch.get_rng_state().equal(state)
    assert not torch.onnx.is_in_onnx_export()
    torch.testing.assert_close(program(torch.ones(6, 3))[0][:, 0], torch.arange(6.0) + 4, atol=1e-3, rtol=0)


def test_weights_as_inputs():
    model, x, file = nn.Linear(2, 3), torch.randn(4, 2), io.BytesIO()
    torch.onnx.export(model, (x,), file, export_params=False)
    feeds = {"input": x, "weight": torch.ones(3, 2), "bias": torch.zeros(3)}
    [result] = onnxruntime.InferenceSession(file.getvalue()).run(
        None, {name: each.numpy() for name, each in feeds.items()}
    )
    torch.testing.assert_close(torch.from_numpy(result), x @ torch.ones(2, 3))
    torch.onnx.export(model, (x,), file := io.BytesIO(), keep_initializers_as_inputs=True)
    graph = onnx.load_from_string(file.getvalue()).graph
    assert [each.name for each in graph.input] == ["input", *[each.name for each in graph.initializer]] == [*feeds]


def test_the_program_has_its_own_weights():
    model, x = nn.Linear(2, 3), torch.randn(4, 2)
    program, expected = torch.onnx.export(model, (x,)), model(x)
    nn.init.zeros_(model.weight)
    torch.testing.assert_close(program(x)[0], expected)


def test_a_large_model_has_its_weights_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(_program, "_MOST_BYTES", 100_000)
    model, x = nn.Linear(200, 200), torch.randn(4, 200)
    program = torch.onnx.export(model, (x,), tmp_path / "model.onnx")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    [result] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), model(x))
    with pytest.raises(ValueError, match="must be saved to a path"):
        program.save(io.BytesIO())


def test_a_failed_save_keeps_the_old_files(tmp_path, monkeypatch):
    torch.onnx.export(nn.Linear(2, 3), (torch.ones(2),)).save(tmp_path / "model.onnx", external_data=True)
    program, before = (
        torch.onnx.export(nn.Linear(2, 4), (torch.ones(2),)),
        {each: each.read_bytes() for each in tmp_path.iterdir()},
    )

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(type(tmp_path), "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        program.save(tmp_path / "model.onnx", external_data=True)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        return x * self.count.add_(1)


class Recounting(Counting):
    def forward(self, x):
        self.count = self.count + 1
        return x * self.count


def in_another_thread(x):
    with ThreadPoolExecutor() as pool:
        return pool.submit(x.exp).result() + 1


def test_work_that_no_tape_sees_is_noticed():
    with pytest.raises(torch.onnx.OnnxExporterError, match="other values"):
        torch.onnx.export(in_another_thread, (torch.rand(4, 3),))


class Merging(nn.Linear):
    """As LoRA's layers do, it adds a part to its weight for evaluation."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -1 if mode else 1
        return super().train(mode)


def test_a_module_may_change_for_evaluation():
    model, x = Merging(2, 3), torch.randn(4, 2)
    before = model.weight.clone()
    program = torch.onnx.export(model, (x,), dynamic_axes={"input": [0]})
    torch.testing.assert_close(model.weight, before)
    torch.testing.assert_close(program(x)[0], model.eval()(x))


def forgiving(x):
    try:
        return x * float(x.sum())
    except RuntimeError:
        return x


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda x: torch.linalg.svdvals(x), UnsupportedOperatorError, r"svdvals at .*test_export.py:\d+"),
        (lambda x: x.nonzero(), UnsupportedOperatorError, "nonzero at .* reads values"),
        (lambda x: x if x.sum() > 0 else -x, UnsupportedOperatorError, "reads values"),
        (lambda x: torch.from_numpy(x.numpy() * 2), UnsupportedOperatorError, "reads values"),
        (forgiving, UnsupportedOperatorError, "reads values"),
        (lambda x: x.bernoulli(0.5), UnsupportedOperatorError, "bernoulli at .* draws"),
        (lambda x: x.view(torch.int32) + 1, UnsupportedOperatorError, "views torch.float32 as torch.int32"),
        (Counting(), UnsupportedOperatorError, "count, which each call changes"),
        (Recounting(), UnsupportedOperatorError, "count, which each call changes"),
        (lambda x: sum(x.unbind()), SymbolicValueError, "'rows' dynamic: the model does other work"),
        (lambda x: x.exp() if len(x) > 100 else x.sin(), SymbolicValueError, "does other work"),
        (lambda x: x.exp() if len(x) == 1 else x.sin(), SymbolicValueError, "at rows=1 the model does other work"),
        (lambda x: x * (len(x) ** len(x) % 7), SymbolicValueError, "mul at .* formula"),
        (lambda x: x.view(12), SymbolicValueError, "takes no other size there than 4"),
    ],
)
def test_refusals_leave_the_file_alone(tmp_path, model, error, message):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(error, match=message):
        torch.onnx.export(model, (torch.rand(4, 3),), path, dynamic_shapes=[{0: "rows"}])
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_bound_keeps_the_trials_from_a_branch(exported):
    model = lambda x: x.exp() if len(x) > 100 else x.sin()  # noqa: E731
    exported(model, (torch.ones(4),), dynamic_shapes=[[Dim("rows", max=100)]]).agrees(torch.randn(100))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"opset_version": 99}, ValueError, "opset version"),
        ({"input_names": "x"}, TypeError, "list of names"),
        ({"input_names": ["x"], "output_names": ["x"]}, ValueError, "must differ"),
        ({"dynamic_axes": {"input": [2]}}, ValueError, "has 2 dimensions"),
        ({"dynamic_shapes": {"x": None}}, ValueError, r"names \['x'\]"),
        ({"dynamic_shapes": [None, None]}, ValueError, "an entry for each of 1"),
        ({"dynamic_shapes": [{0: Dim("n", max=3)}]}, ValueError, "does not allow"),
        ({"dynamic_shapes": [[Dim("n"), Dim("n")]]}, ValueError, "different sizes"),
        ({"dynamic_shapes": [[1.5]]}, TypeError, "a name or a Dim"),
        ({"training": torch.onnx.TrainingMode.TRAINING}, NotImplementedError, "TRAINING"),
        ({"f": 3}, TypeError, "path or a binary file"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        torch.onnx.export(nn.Linear(2, 3), (torch.ones(4, 2),), **options)


def test_an_unknown_name_warns():
    with pytest.warns(OnnxExporterWarning, match=r"names \['y'\]") as caught:
        torch.onnx.export(nn.Linear(2, 3), (torch.ones(4, 2),), dynamic_axes={"y": [0]})
    assert caught[0].filename == __file__


def test_without_a_runtime_only_what_needs_no_check_is_exported(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    program = torch.onnx.export(nn.Linear(2, 3), (torch.ones(4, 2),), dynamic_axes={"input": [0]})
    assert declared(program.model_proto.graph.output) == {"output": ["input_dim0", 3]}
    with pytest.raises(SymbolicValueError, match="cannot be checked, because this needs onnxruntime"):
        torch.onnx.export(lambda x: x.exp() if len(x) > 100 else x.sin(), (torch.ones(4),), dynamic_axes={"x": [0]})


def test_asking_imports_no_exporter():
    source = "import sys, rushlight; assert not rushlight.onnx.is_in_onnx_export(); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True)
