"""`func` gives PyTorch's values, and keeps a history only where PyTorch does."""

import pytest

import rushlight as torch


def wavy(x, y):
    return (x.sin() * y.square()).sum()


def pair(x, y):
    return {"outer": x[:, None] * y.exp(), "rest": (x.cumsum(0), y.sum())}


PROGRAMS = {
    "grad": lambda f, x, y: [f.grad(wavy)(x, y), f.grad(wavy, (1, 0))(x, x), f.grad_and_value(wavy, -1)(x, y)],
    "aux": lambda f, x, y: [each(lambda x: (wavy(x, y), x * 2), has_aux=True)(x) for each in (f.grad, f.jacrev)],
    "tree": lambda f, x, y: f.grad(lambda p: wavy(p["x"], p["more"][0]))({"x": x, "more": [y, y]}),
    "second": lambda f, x, y: f.grad(f.grad(wavy))(x[0], y),
    "mixed": lambda f, x, y: f.grad(lambda y: f.grad(wavy)(x, y).sum())(y),
    "captured": lambda f, x, y: f.grad(lambda x: x * f.grad(lambda y: x * y)(x))(x[0]),
    "jacobians": lambda f, x, y: [f.jacrev(pair, (0, 1))(x, y)["outer"], f.jacfwd(pair)(x, y)["outer"]],
    "hessian": lambda f, x, y: [f.hessian(wavy)(x, y), f.hessian(wavy, (0, 1))(x, y)],
    "vjp": lambda f, x, y: f.vjp(pair, x, y)[1](pair(y, x)),
    "jvp": lambda f, x, y: f.jvp(pair, (x, y), (y, x)),
    "vmap": lambda f, x, y: [f.vmap(pair, (1, None))(x[:2, None] * y, y), f.vmap(f.grad(wavy))(x, y)],
    "vmap out": lambda f, x, y: f.vmap(lambda x: (x * y, y), out_dims=(-1, None))(x[:2]),
}


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_transforms(agrees, name, tracked):
    def program(torch):
        x, y = torch.randn(2, 3, requires_grad=tracked)
        with torch.no_grad():
            unrecorded = torch.func.grad(wavy)(x, y)
        return PROGRAMS[name](torch.func, x, y), unrecorded

    agrees(program)


def test_a_step_of_meta_learning(agrees):
    def program(torch):
        layers = [torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Tanh(), torch.nn.Linear(2, 2)]
        model, x = torch.nn.Sequential(*layers).eval(), torch.randn(5, 2)
        model[3].weight = model[0].weight

        def loss(parameters, x):
            return torch.func.functional_call(model, parameters, x).square().mean()

        slow = dict(model.named_parameters())
        steps = torch.func.grad(loss)(slow, x)
        loss({name: slow[name] - steps[name] for name in slow}, x).backward()
        each = torch.vmap(torch.func.grad(loss), (None, 0))({name: slow[name].detach() for name in slow}, x[:, None])
        return [each.grad for each in model.parameters()], each, model(x)

    agrees(program)


def test_an_ensemble(agrees):
    def program(torch):
        models, x = [torch.nn.Linear(2, 3) for _ in range(4)], torch.randn(5, 2)
        state = torch.func.stack_module_state(models)
        return state, torch.vmap(lambda *state: torch.func.functional_call(models[0], state, (x,)))(*state)

    agrees(program)


def test_a_failed_call_restores_the_module():
    model = torch.nn.Linear(2, 2)
    weight = model.weight
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        torch.func.functional_call(model, {"weight": torch.ones(2, 3)}, torch.ones(1, 2))
    assert model.weight is weight


@pytest.mark.parametrize(
    "program",
    [
        lambda torch: torch.func.grad(torch.sin)(torch.ones(2)),
        lambda torch: torch.func.grad(torch.sum, 1)(torch.ones(2)),
        lambda torch: torch.func.grad(torch.sum, has_aux=True)(torch.ones(2)),
        lambda torch: torch.vmap(torch.add)(torch.ones(2), torch.ones(3)),
        lambda torch: torch.vmap(torch.add)(torch.ones(2), 1),
        lambda torch: torch.vmap(torch.add, (0,))(torch.ones(2), torch.ones(2)),
        lambda torch: torch.func.functional_call(torch.nn.Linear(1, 1), {}, torch.ones(1), strict=True),
    ],
)
def test_refusals(agrees, program):
    agrees(program, raises=True)
