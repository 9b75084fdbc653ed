"""`jit.trace`, `jit.script` and `export` give modules that behave as PyTorch's."""

import copy

import pytest

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def net(torch):
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh(), nn.Linear(4, 2))


MAKERS = {
    "trace": lambda torch, model, x: torch.jit.trace(model, x),
    "trace of forward": lambda torch, model, x: torch.jit.trace(model.forward, (x,)),
    "trace_module": lambda torch, model, x: torch.jit.trace_module(model, {"forward": x}),
    "script": lambda torch, model, x: torch.jit.script(model),
    "export": lambda torch, model, x: torch.export.export(
        model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},)
    ).module(),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_module_shares_its_tensors_and_keeps_its_mode(agrees, make):
    def program(torch):
        model, x = net(torch).eval(), torch.randn(5, 3)
        made = make(torch, model, x)
        model.train()
        with torch.no_grad():
            results = [made(x * step) for step in range(4)]
            model[0].weight.mul_(2)
            results += made(x), made(x[:2]), copy.deepcopy(made)(x)
        made(x).sum().backward()
        return results, model[0].weight.grad, sorted(made.state_dict())

    agrees(program)


def test_only_a_scripted_module_follows_train(agrees):
    def program(torch):
        model, x = torch.nn.Dropout(1.0).eval(), torch.ones(3)
        made = torch.jit.trace(model, x), torch.jit.script(model)
        return [(each.train()(x), each.original_name, isinstance(each, torch.jit.ScriptModule)) for each in made]

    agrees(program)


def test_freezing_needs_evaluation_mode(agrees):
    agrees(lambda torch: torch.jit.freeze(torch.jit.script(net(torch))), raises=True)
    agrees(lambda torch: torch.jit.freeze(torch.jit.script(net(torch).eval()))(torch.ones(2, 3)).detach())


def test_a_traced_function_never_follows_the_wrong_branch():
    traced = rushlight.jit.trace(lambda x: x + 1 if x.sum() > 0 else x - 1, rushlight.ones(1))
    assert [traced(rushlight.tensor([each])).item() for each in (1.0, 2.0, 3.0, -1.0)] == [2, 3, 4, -2]


def test_torchscript_cannot_be_saved(tmp_path):
    with pytest.raises(NotImplementedError, match="saving TorchScript"):
        rushlight.jit.script(net(rushlight)).save(tmp_path / "model.pt")


def test_exporting_changes_nothing(agrees):
    def program(torch):
        model, x = net(torch), torch.randn(5, 3)
        exported = torch.export.export(model, (x,))
        return model.state_dict(), torch.rand(1), sorted(exported.state_dict), len(list(exported.parameters()))

    agrees(program)


def test_export_refuses_a_branch_on_values(agrees):
    def program(torch):
        class Branching(torch.nn.Module):
            def forward(self, x):
                return x if x.sum() > 0 else -x

        return torch.export.export(Branching(), (torch.ones(2),))

    agrees(program, raises=True)


def test_a_model_knows_that_it_is_exported():
    class Asking(rushlight.nn.Module):
        def forward(self, x, *, gain):
            return x * gain + rushlight.compiler.is_exporting()

    x = rushlight.ones(1)
    exported = rushlight.export.export(Asking(), (x,), {"gain": 2})
    assert (exported.module()(x, gain=2), Asking()(x, gain=2)) == (3, 2)
    assert str(exported).splitlines() == [
        "ExportedProgram of Asking:",
        "    mul -> float32[1]",
        "    add -> float32[1]",
    ]


def test_sizes_that_follow_others(agrees):
    def program(torch):
        size = torch.export.Dim("size", min=2, max=9)
        return [
            (each.__name__, int(each.min), int(each.max)) for each in (size, 2 * size + 1, size - 1, (size + 1) * 3)
        ]

    agrees(program)
