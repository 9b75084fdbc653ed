"""Run PyTorch's own operator and module samples against rushlight, with PyTorch as the oracle.

Needs `torch` and `expecttest`. An entry passes when every sample agrees in dtype, shape, values,
contiguity and (for views) strides, through the function, the method and the in-place method.

`--quick` is the form that CI runs: a few samples in every mode. The entries that fail must be exactly those
in known_differences.txt, a list that may only shrink.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import multiprocessing
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

import rushlight

GROUPS = "tensor", "linalg", "special", "nn", "modules"
QUICK = {
    "values": "--samples 10 --dtypes float32,bfloat16,int64",
    "gradients": "--samples 10 --grad",
    "errors": "tensor --errors",
    "example": "--samples 3 --dtypes float32 --device example",
}
OUT_OF_SCOPE = re.compile(
    r"^_[a-z]|^torch\.|^native_|^masked\.|^jiterator|^unsafe_|sparse|_backward|^(?!index_).*_copy$"
    r"|^(chalf|slice|hash_tensor|grid_sampler_.d|constant_pad_nd|empty_permuted|scalar_tensor)$"
    r"|^(svd|pca)_lowrank$|linear_cross_entropy|LinearCrossEntropy|triton|without_cudnn|\.Lazy"
)
LINALG = re.compile(
    r"^(linalg|fft)\.|^cholesky|^lu($|_)|^norm\.nuc"
    r"|^(qr|svd|geqrf|ormqr|pinverse|logdet|matrix_exp|triangular_solve|i?stft)$"
)
SPECIAL = re.compile(r"^(special|signal)\.|gamma|^i0$")
UNINITIALISED = re.compile(r"empty|^resize_")
RANDOM = re.compile(
    r"rand|normal$|uniform|bernoulli|multinomial|cauchy|^exponential|geometric|dropout|rrelu|fractional|attention",
    re.IGNORECASE,
)
# PyTorch's own bfloat16 result is far from the correctly rounded one.
POOR_ORACLE = re.compile(r"matrix_exp|addbmm|conv_transpose[23]|grid_sample|multi_head_attention|histc")
INDICES_NOT_UNIQUE = {"topk", "mode", "kthvalue", "median", "nanmedian"}
SIGN_NOT_UNIQUE = {"svd", "qr", "linalg.svd", "linalg.qr", "linalg.eig", "linalg.eigh"}
VIEWS = set(
    "view view_as reshape reshape_as expand expand_as broadcast_to permute transpose t T mT movedim "
    "squeeze unsqueeze flatten unflatten narrow select diagonal unfold split chunk unbind "
    "tensor_split as_strided real imag view_as_real view_as_complex".split()
)
TOLERANCE = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}
SECONDS_PER_ENTRY = 120


class Mismatch(Exception):
    """The two libraries disagree."""


def full_name(entry: Any) -> str:
    variant = getattr(entry, "variant_test_name", "")
    return f"{entry.name}.{variant}" if variant else entry.name


def group_of(entry: Any) -> str:
    name = full_name(entry)
    if hasattr(entry, "module_cls"):
        return "modules"
    if name.startswith("nn."):
        return "nn"
    return "linalg" if LINALG.search(name) else "special" if SPECIAL.search(name) else "tensor"


def bare(value: object) -> str:
    return str(value).rpartition(".")[2]


class Side:
    """One library, with the means to rebuild PyTorch's samples in it."""

    def __init__(self, lib: Any, device: str) -> None:
        self.lib, self.device, self.leaves = lib, device, []

    def adopt(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self.adopt_tensor(value)
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return getattr(self.lib, bare(value))
        if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
            return self.device
        if isinstance(value, dict):
            return {key: self.adopt(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(self.adopt, value))
        if isinstance(value, torch.nn.Module) or callable(value):
            raise NotImplementedError("the sample holds PyTorch code")
        return value

    def adopt_tensor(self, source: torch.Tensor) -> Any:
        plain = source.detach().resolve_conj().resolve_neg()
        flat = torch.empty(0, dtype=plain.dtype).set_(plain.untyped_storage())
        host = (flat.float() if flat.dtype is torch.bfloat16 else flat).numpy().copy()
        storage = self.lib.from_numpy(host).to(self.device, getattr(self.lib, bare(plain.dtype)))
        result = storage.as_strided(tuple(plain.shape), plain.stride(), plain.storage_offset())
        if source.requires_grad:
            self.leaves.append(result.requires_grad_())
        return result

    def find(self, path: str) -> Any:
        if "." not in path and not hasattr(self.lib, path):
            return getattr(self.lib.Tensor, path)
        return functools.reduce(getattr, path.split("."), self.lib)

    def function(self, entry: Any) -> Callable[..., Any]:
        op = entry.op
        if not (isinstance(op, types.FunctionType) and op.__module__.startswith("torch.testing")):
            return self.find(entry.name)
        scope = {**op.__globals__, "torch": self.lib, "wrapper_set_seed": lambda f, *a, **k: f(*a, **k)}
        return types.FunctionType(op.__code__, scope, None, op.__defaults__, op.__closure__)

    def run(self, call: Callable[..., Any], args: Any, kwargs: Any, grad: bool) -> list[Any]:
        self.leaves = []
        args, kwargs = self.adopt(args), self.adopt(kwargs)
        self.lib.manual_seed(7)
        outputs = list(flatten(call(self, *args, **kwargs)))
        if not grad:
            return outputs
        tracked = [out for out in outputs if getattr(out, "requires_grad", False)]
        if tracked:
            sum(self.weighted_sum(out) for out in tracked).backward()
        return [len(tracked)] + [
            self.lib.zeros_like(leaf) if leaf.grad is None else leaf.grad.clone() for leaf in self.leaves
        ]

    def weighted_sum(self, out: Any) -> Any:
        weights = np.cos(np.arange(out.numel())).reshape(tuple(out.shape))
        real = out.abs() if out.is_complex() else out
        return (real * self.lib.tensor(weights, dtype=real.dtype, device=out.device)).sum()


def flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from flatten(item)
    else:
        yield value


def as_array(tensor: Any) -> np.ndarray:
    narrow = bare(tensor.dtype) in ("float16", "bfloat16")
    return (tensor.float() if narrow else tensor).numpy(force=True)


def compare(name: str, got: list[Any], want: list[Any], layout: bool, values: bool) -> None:
    if len(got) != len(want):
        raise Mismatch(f"{len(got)} outputs, expected {len(want)}")
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            if type(ours) is not type(theirs) or (ours != theirs and theirs == theirs):
                raise Mismatch(f"{ours!r}, expected {theirs!r}")
            continue
        kind, expected = (bare(ours.dtype), tuple(ours.shape)), (bare(theirs.dtype), tuple(theirs.shape))
        if kind != expected:
            raise Mismatch(f"{kind}, expected {expected}")
        if layout and theirs.is_contiguous() and not ours.is_contiguous():
            raise Mismatch("the result is not contiguous")
        is_view = layout and theirs.numel() and theirs._base is not None and name in VIEWS
        steps = zip(theirs.shape, ours.stride(), theirs.stride(), strict=True)
        if is_view and any(n > 1 and a != b for n, a, b in steps):
            raise Mismatch(f"strides {ours.stride()}, expected {theirs.stride()}")
        if not values or (name in INDICES_NOT_UNIQUE and index and layout):
            continue
        a, b = as_array(ours), as_array(theirs)
        if name in SIGN_NOT_UNIQUE:
            a, b = abs(a), abs(b)
        inexact = theirs.is_floating_point() or theirs.is_complex()
        tolerance = TOLERANCE.get(expected[0], 1e-7)
        same = np.isclose(a, b, tolerance, tolerance, equal_nan=True) if inexact else a == b
        if not same.all():
            raise Mismatch(f"values {a[~same][:3]}, expected {b[~same][:3]}")


def op_trials(entry: Any, dtype: torch.dtype, options: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    if dtype not in entry.supported_dtypes("cpu") or (options.grad and not entry.supports_autograd):
        return
    make = entry.reference_inputs if options.reference else entry.sample_inputs
    for sample in itertools.islice(make("cpu", dtype, requires_grad=options.grad, set_seed=False), options.samples):
        if options.reference and not entry.name.startswith(("as_strided", "resize", "view")):
            sample = sample.noncontiguous()
        args, kwargs = (sample.input, *sample.args), sample.kwargs
        if entry.name in ("sort", "argsort"):
            kwargs = {**kwargs, "stable": True}
        yield "function", lambda side, *a, **k: side.function(entry)(*a, **k), args, kwargs
        if isinstance(sample.input, torch.Tensor) and not options.grad:
            for method in (entry.name, entry.name + "_"):
                if callable(getattr(torch.Tensor, method, None)):
                    yield method, lambda _, x, *a, m=method, **k: getattr(x, m)(*a, **k), args, kwargs


def module_trials(entry: Any, dtype: torch.dtype, options: Any) -> Iterator[tuple[str, Any, Any, Any]]:
    def call(side: Side, build: Any, forward: Any) -> Any:
        module = side.find(entry.name)(*build[0], **build[1])
        module = module.to(side.device, getattr(side.lib, bare(dtype))).train(options.grad)
        side.leaves += module.parameters()
        return module(*forward[0], **forward[1]), *module.state_dict()

    if dtype in (torch.float32, torch.float64):
        samples = entry.module_inputs_func(
            entry, device="cpu", dtype=dtype, requires_grad=options.grad, training=options.grad
        )
        for sample in itertools.islice(samples, options.samples):
            parts = sample.constructor_input, sample.forward_input
            yield "module", call, [(part.args, part.kwargs) for part in parts], {}


def check_errors(entry: Any, ours: Side) -> int:
    errors = list(entry.error_inputs("cpu")) if getattr(entry, "error_inputs_func", None) else []
    count = 0
    for error in errors:
        sample = error.sample_input
        trial = lambda side, *a, **k: side.function(entry)(*a, **k), (sample.input, *sample.args), sample.kwargs
        try:
            Side(torch, "cpu").run(*trial, False)
        except Exception as oracle:
            # What PyTorch merely lacks a kernel for may work here.
            if not isinstance(oracle, error.error_type) or re.search("not implemented|not supported", str(oracle)):
                continue
            count += 1
            ours.function(entry)
            try:
                ours.run(*trial, False)
            except error.error_type:
                continue
            raise Mismatch(f"no {error.error_type.__name__}: {oracle}") from None
    return count


def check(entry: Any, ours: Side, options: Any) -> tuple[int, str]:
    """Return how many samples were compared, and the first disagreement."""
    trials = module_trials if group_of(entry) == "modules" else op_trials
    count, where = 0, "error input"
    try:
        if options.errors:
            return check_errors(entry, ours), ""
        for dtype in options.dtypes.split(","):
            values = not (
                UNINITIALISED.search(entry.name)
                or (dtype == "bfloat16" and POOR_ORACLE.search(entry.name))
                or (options.device.startswith("cuda") and RANDOM.search(entry.name))
            )
            torch.manual_seed(options.seed)
            for index, (form, *trial) in enumerate(list(trials(entry, getattr(torch, dtype), options))):
                where = f"{dtype} {form} #{index}"
                try:
                    want = Side(torch, "cpu").run(*trial, options.grad)
                except Exception:
                    continue
                compare(entry.name, ours.run(*trial, options.grad), want, not options.grad, values)
                count += 1
    except Exception as error:
        return count + 1, f"{where}: {type(error).__name__}: {error}".splitlines()[0][:220]
    return count, ""


def work(entries: list[Any], options: Any, pipe: Any) -> None:
    ours = Side(rushlight, options.device)
    for entry in entries:
        pipe.send(check(entry, ours, options))


def results(entries: list[Any], options: Any) -> Iterator[tuple[int, str]]:
    """Check the entries in a child process, starting another after a crash or a hang."""
    context, done = multiprocessing.get_context("fork"), 0
    while done < len(entries):
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(entries[done:], options, writer))
        child.start()
        writer.close()
        while done < len(entries):
            done += 1
            try:
                if not reader.poll(SECONDS_PER_ENTRY):
                    raise EOFError
                yield reader.recv()
            except EOFError:
                yield 1, "crashed or hung"
                break
        child.kill()
        child.join()


def disagreements(options: Any) -> dict[str, str]:
    """Check the entries that the options select, and print how many match."""
    options.dtypes = options.dtypes or ("float64" if options.grad else "float32,float64,bfloat16,int64,uint8,bool")
    entries = [
        entry
        for entry in [*op_db, *module_db]
        if group_of(entry) in (options.groups or GROUPS)
        and not OUT_OF_SCOPE.search(full_name(entry))
        and re.search(options.k, full_name(entry))
    ]
    found = list(zip(entries, results(entries, options), strict=True))
    problems = {full_name(entry): problem for entry, (_, problem) in found if problem}
    counts = [count for _, (count, _) in found if count]
    print(f"{len(counts) - len(problems)} of {len(counts)} entries match PyTorch ({sum(counts)} samples compared)")
    return problems


def surprises(parser: argparse.ArgumentParser) -> list[str]:
    """How the quick runs differ from the list, whose lines are a mode, an entry and a reason."""
    lines = Path(__file__).with_name("known_differences.txt").read_text(encoding="utf-8").splitlines()
    known = {" ".join(line.split()[:2]) for line in lines if line and not line.startswith("#")}
    found = {
        f"{mode} {name}": problem
        for mode, arguments in QUICK.items()
        for name, problem in disagreements(parser.parse_args(arguments.split())).items()
    }
    new = [f"{key}: {problem}" for key, problem in found.items() if key not in known]
    return new + [f"{key} matches now: take it off the list" for key in sorted(known - found.keys())]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"any of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="run as CI does")
    parser.add_argument("--grad", action="store_true", help="compare gradients")
    parser.add_argument("--errors", action="store_true", help="bad inputs must raise the same type")
    parser.add_argument("--reference", action="store_true", help="the larger sample sets, non-contiguous")
    parser.add_argument("--dtypes", help="comma-separated; default: six of them, or float64 with --grad")
    parser.add_argument("--samples", type=int, default=40, help="per entry and dtype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("-k", default="", help="only names matching this regular expression")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {unknown.pop()}")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if options.quick:
        failures = surprises(parser)
    else:
        failures = [f"{name}: {problem}" for name, problem in disagreements(options).items()]
    print(*failures, sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
