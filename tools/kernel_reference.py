"""Writes docs/kernels.md from the kernel catalogue: `python tools/kernel_reference.py`."""

import ast
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from types import ModuleType

from rushlight import plugin
from rushlight._dispatch.decompositions.value import FORMULAS
from rushlight.plugin import KERNELS, DType, Kernel, _catalogue, _fused, _kernel

TARGET = Path(__file__).parents[1] / "docs/kernels.md"

DTYPE_GROUPS = {
    "all": plugin.DTYPES,
    "bool": plugin.BOOLS,
    "integer": plugin.INTEGERS,
    "float": plugin.FLOATS,
    "complex": plugin.COMPLEXES,
}

INTRODUCTION = """\
<!-- Written by tools/kernel_reference.py from core/rushlight/plugin/_catalogue. Edit those instead. -->

# Kernel reference

These are the {count} kernels of `rushlight.plugin.KERNELS`. [Writing a backend](backends.md) says how one is called.
A backend must have {required_count} of them: {required}.

## Reading the tables

**Signature.** Inputs, then outputs, then the attributes that every call has. `T` is the call's dtype, `real` and
`complex` are its counterparts, and `index` is the backend's index dtype. Brackets name the trailing dimensions that
the kernel works on. Any dimensions before them are a batch, which all operands share.

**T.** The dtypes that T may be: {groups}.

**If declined.** What happens to a call that the backend declines in every form: it is `decomposed` into other kernels
on the device, runs on the `host`, or is an error because the kernel is **required**. With a complex T it always runs on
the host.

**Error.** What is allowed in a floating-point result, in units in the last place (ULP). `exact` means correctly
rounded. A half type is held to the error of float32, and then rounded. For a complex T, errors and results are
measured by their magnitudes. A word after the number says {bounds}
"""

FUSED = """\
## Fused map

`fused_map` is optional, and is not in `KERNELS`, because each of its calls has a signature of its own.

{meaning}

A step is a `rushlight.plugin.Step`: a `kernel`, its T as `dtype`, and the numbers of its `inputs`. It is always an
elementwise kernel of real numbers that the backend has accepted by itself, with one output and no attributes, and never
an integer division. A declined call is offered again in halves, and in the end its steps run one by one.
"""


def reference() -> str:
    """The whole page."""
    required = [f"`{kernel.name}`" for kernel in KERNELS.values() if kernel.required]
    groups = [f"`{name}` ({_names(group)})" for name, group in DTYPE_GROUPS.items() if name not in ("all", "bool")]
    bounds = _documentation_of("Bound", _kernel)
    introduction = INTRODUCTION.format(
        count=len(KERNELS),
        required_count=len(required),
        required=", ".join(required),
        groups=", ".join(["`bool`", *groups]),
        bounds=bounds[0].lower() + bounds[1:].replace("- `result`:", "- none:"),
    )
    return "\n".join([introduction, *_sections(), FUSED.format(meaning=_fused.MEANING)])


def _sections() -> Iterator[str]:
    names = (each.name for each in pkgutil.iter_modules(_catalogue.__path__))
    modules = (importlib.import_module(f"{_catalogue.__name__}.{name}") for name in names)
    families = {kernel: module for module in modules for kernel in getattr(module, "KERNELS", ())}
    for family, kernels in groupby(KERNELS.values(), families.__getitem__):
        yield f"## {family.__name__.rpartition('.')[2].replace('_', ' ').capitalize()}\n\n{inspect.getdoc(family)}\n"
        yield "| Kernel | Signature | T | If declined | Error | Meaning |\n|---|---|---|---|---|---|"
        yield from map(_row, kernels)
        yield ""


def _row(kernel: Kernel) -> str:
    attributes = ", ".join(f"{name}: {kind.__name__}" for name, kind in kernel.attributes.items())
    signature = f"`{kernel.signature}`" + (f"; `{attributes}`" if attributes else "")
    route = "**required**" if kernel.required else "decomposed" if kernel.name in FORMULAS else "host"
    # Outside backticks, a meaning's * and < are arithmetic, not markup.
    meaning = re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or "\\" + found[0], kernel.meaning)
    cells = f"`{kernel.name}`", signature, _dtypes(kernel.dtypes), route, _error(kernel), meaning
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _dtypes(dtypes: frozenset[DType]) -> str:
    words = []
    for name, group in DTYPE_GROUPS.items():
        if group <= dtypes:
            words.append(name)
            dtypes -= group
    return ", ".join(filter(None, [*words, _names(dtypes)]))


def _names(dtypes: frozenset[DType]) -> str:
    return ", ".join(each.name for each in sorted(dtypes, key=lambda each: (each.itemsize, each.name)))


def _error(kernel: Kernel) -> str:
    def allowed(ulps: float) -> str:
        return f"{ulps:g}" + ("" if kernel.bound == "result" else f" `{kernel.bound}`") if ulps else "exact"

    if kernel.dtypes <= plugin.COMPLEXES:
        return allowed(kernel.complex_ulps)
    differs = kernel.dtypes & plugin.COMPLEXES and kernel.complex_ulps != kernel.ulps
    return allowed(kernel.ulps) + (f"; complex {kernel.complex_ulps:g}" if differs else "")


def _documentation_of(name: str, module: ModuleType) -> str:
    """The string that follows an assignment, which Python itself does not keep."""
    for statement, following in pairwise(ast.parse(inspect.getsource(module)).body):
        match statement, following:
            case ast.Assign([ast.Name(target)]), ast.Expr(ast.Constant(str(text))) if target == name:
                return inspect.cleandoc(text)
    raise LookupError(f"{module.__name__}.{name} has no documentation")


if __name__ == "__main__":
    TARGET.write_text(reference(), "utf-8")
