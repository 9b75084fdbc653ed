"""Makes `torch` and `torchvision` other names for our modules. Nothing of ours is imported until one of them is."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

TYPE_CHECKING = False  # without importing typing, which every Python under `run` would wait for
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

RELEASES = {"torch": "2.13.0", "torchvision": "0.28.0"}
"""The releases whose behaviour we follow."""

_PACKAGES = {"functorch": "rushlight._functorch_package", "torchvision": "rushlight.vision", "torch": "rushlight"}


def our_module(name: str) -> str | None:
    """Our name for one of PyTorch's modules; None for any other."""
    package, dot, rest = name.partition(".")
    return _PACKAGES[package] + dot + rest if package in _PACKAGES else None


def their_module(name: str) -> str:
    """PyTorch's name for one of our modules; any other name is returned as it is."""
    for theirs, ours in _PACKAGES.items():
        if f"{name}.".startswith(f"{ours}."):
            return theirs + name.removeprefix(ours)
    return name


class _Aliases:
    """A finder and loader of modules, and a finder of installed distributions."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        ours = our_module(name)
        found = ours and importlib.util.find_spec(ours)
        if not found:
            return None
        spec = ModuleSpec(name, self, origin=found.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def get_code(self, name: str) -> object:
        """For `python -m torch.distributed.run`."""
        spec = importlib.util.find_spec(str(our_module(name)))
        return spec.loader.get_code(spec.name)  # type: ignore[union-attr]

    def create_module(self, spec: ModuleSpec) -> None:
        return

    def exec_module(self, placeholder: ModuleType) -> None:
        name = placeholder.__name__
        module = sys.modules[name] = importlib.import_module(our_module(name) or name)
        if name in RELEASES:
            vars(module)["__version__"] = sys.modules["rushlight.torch_version"].TorchVersion(RELEASES[name])
            vars(importlib.import_module("rushlight.version"))["__version__"] = RELEASES["torch"]
        if name == "torch":  # libraries that would rather not import it recognise it, and its tensors, by name
            module.__name__ = name
            importlib.import_module("rushlight._compat.naming").rename_all()
        # Importing a submodule anew would bind it in its package, over a function of the same name such as `gradcheck`.
        for loaded, each in list(sys.modules.items()):
            if their_module(loaded).startswith(f"{name}."):
                sys.modules.setdefault(their_module(loaded), each)

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """Libraries ask `importlib.metadata` whether PyTorch is installed, and which release."""
        from importlib.metadata import Distribution

        class Alias(Distribution):
            def read_text(self, filename: str) -> str | None:
                return (
                    f"Name: {context.name}\nVersion: {RELEASES[str(context.name)]}\n" * (filename == "METADATA") or None
                )

            def locate_file(self, path: object) -> object:  # type: ignore[override]
                raise FileNotFoundError(path)

        if context.name in RELEASES:
            yield Alias()


def install() -> None:
    """Take precedence over any installed PyTorch."""
    # This file may be loaded twice: alone as Python starts, and as a part of the package.
    if not any(type(finder).__name__ == _Aliases.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, _Aliases())
        _explain_missing_libtorch()


def _explain_missing_libtorch() -> None:
    """Say why an extension module fails to load, where the linker says only that it found no libtorch."""
    create_module = ExtensionFileLoader.create_module

    def explaining(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        try:
            return create_module(self, spec)
        except ImportError as error:
            if "libtorch" in str(error) or "libc10" in str(error):
                error.add_note(f"{spec.name} is compiled against PyTorch's C++ library, so it cannot run on rushlight.")
            raise

    ExtensionFileLoader.create_module = explaining  # type: ignore[method-assign]
