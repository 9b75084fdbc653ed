"""The parts of PyTorch that are left out. Programs may import and name them, and calling one raises."""

from __future__ import annotations

import functools
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

NAMESPACES = """_C _dynamo _inductor ao autograd.forward_ad cuda.nvtx export futures fx hub jit library masked
nested nn.attention.flex_attention nn.grad nn.intrinsic nn.qat nn.quantized nn.utils.prune onnx ops package quantization
quasirandom sparse utils.benchmark utils.cpp_extension utils.flop_counter utils.mobile_optimizer utils.model_zoo
vision.io vision.models vision.ops""".split()
NAMESPACES += [
    f"distributed.{name}"
    for name in """_composable _functional_collectives _shard _tensor algorithms autograd checkpoint constants
    device_mesh elastic fsdp launch launcher nn optim pipelining rpc run tensor utils""".split()
]
NAMESPACES += [
    f"distributions.{name}"
    for name in """constraint_registry continuous_bernoulli exp_family fishersnedecor generalized_pareto inverse_gamma
    kumaraswamy lkj_cholesky logistic_normal lowrank_multivariate_normal negative_binomial pareto von_mises weibull
    wishart""".split()
]
"""Every submodule of one of these is left out too. Some have a module here, with the few functions that do work."""

NAMES = """Event ScriptModule Stream SymBool SymFloat SymInt chalf complex32 cond float8_e4m3fn float8_e4m3fnuz
float8_e5m2 float8_e5m2fnuz jagged lobpcg qint32 qint8 quantize_per_channel quantize_per_tensor quint8 sparse_bsc
sparse_bsr sparse_coo sparse_coo_tensor sparse_csc sparse_csc_tensor sparse_csr sparse_csr_tensor uint16 uint32
uint64"""
"""Classes, functions, dtypes and layouts of the top level."""


class _Missing(type):
    """A stand-in that is a class, so that it can also be subclassed, annotated with and passed to isinstance."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        name = next(each.__name__ for each in cls.__mro__ if each.__module__ == __name__)
        raise NotImplementedError(f"{name} is not supported by rushlight")

    def __getattr__(cls, name: str) -> Any:
        return members_of(cls.__name__)(name)

    def __getitem__(cls, parameters: object) -> type:
        return cls


@functools.cache
def _missing(name: str) -> type:
    return _Missing(name, (), {"__module__": __name__})


def refuse_stand_in(value: object) -> None:
    """Raise if an argument is something that is left out, such as a dtype."""
    if isinstance(value, _Missing):
        value()


def members_of(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module: whatever it lacks is a stand-in."""

    def member(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _missing(f"{module}.{name}".replace("rushlight.vision", "torchvision").replace("rushlight", "torch", 1))

    return member


class Finder:
    """Finds and loads the NAMESPACES, after Python has found no file for them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if any(f"{name}.".startswith(f"rushlight.{each}.") for each in NAMESPACES):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__getattr__=members_of(module.__name__), __all__=[])
