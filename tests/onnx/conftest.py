import io

import numpy as np
import pytest

import rushlight as torch

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


class Exported:
    """A model as the bytes of its export, which have passed the checker and been loaded by ONNX Runtime."""

    def __init__(self, model, args, **options):
        self.model, file = model, io.BytesIO()
        torch.onnx.export(model, args, file, **options)
        self.proto = onnx.load_from_string(file.getvalue())
        onnx.checker.check_model(self.proto, full_check=True)
        self.operators = [each.op_type for each in self.proto.graph.node]
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(file.getvalue(), settings)

    def __call__(self, *tensors):
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, {name: each.numpy() for name, each in zip(names, tensors, strict=True)})

    def agrees(self, *args, tolerance=1e-4):
        leaves = torch.utils._pytree.tree_leaves
        found = self(*[each for each in leaves(args) if isinstance(each, torch.Tensor)])
        with torch.no_grad():
            expected = [each.numpy() for each in leaves(self.model(*args)) if each is not None]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


@pytest.fixture
def exported():
    torch.manual_seed(0)
    return Exported
