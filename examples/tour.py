"""A tour of rushlight: each step is printed, and then run."""

import ast
import textwrap

STEPS = {
    "It is PyTorch's API": """
        import rushlight as torch
        torch.manual_seed(0);
        x = torch.rand(3, 4)
        x
        x.shape, x.dtype, x.device
    """,
    "Views share memory": """
        corner = x[:2, ::2]
        corner.zero_();
        x
    """,
    "Broadcasting, promotion, masks and reductions": """
        torch.arange(3)[:, None] * torch.tensor([0.5, 2.0])
        x[x > 0.5]
        (x @ x.T).max(dim=1)
    """,
    "NumPy sees the same memory": """
        array = x.numpy()
        array[0, 0] = 9
        x[0]
    """,
    "Autograd fits a line": """
        t = torch.linspace(-1, 1, 50)
        line = torch.zeros(2, requires_grad=True)
        for _ in range(200):
            ((line[0] * t + line[1] - (3 * t - 1)) ** 2).mean().backward()
            with torch.no_grad():
                line -= 0.3 * line.grad
            line.grad = None
        line
    """,
    "A device string chooses the backend": """
        torch.arange(4.0, device="numpy").softmax(0)
    """,
}


def main() -> None:
    scope: dict[str, object] = {}
    for title, step in STEPS.items():
        print(f"\n# {title}")
        source = textwrap.dedent(step).splitlines()
        for statement in ast.parse("\n".join(source)).body:
            lines = source[statement.lineno - 1 : statement.end_lineno]
            print(">>> " + "\n... ".join(lines).removesuffix(";"))
            # As in a notebook, a semicolon hides the value.
            exec(compile("\n".join([*lines, ""]), "<tour>", "exec" if lines[-1].endswith(";") else "single"), scope)


if __name__ == "__main__":
    main()
