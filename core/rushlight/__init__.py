"""PyTorch's tensor API, over backends that are plugins: `import rushlight as torch`.

The functions are registered by the modules of `_ops`; type checkers read them from the generated stub.
"""

import importlib as _importlib

from rushlight import _compat, _namespace, _ops, torch_version  # noqa: F401
from rushlight._define.forms import FUNCTIONS as _FUNCTIONS

__version__ = torch_version.TorchVersion("0.1.0")

globals().update({name: value for name, value in vars(_namespace).items() if not name.startswith("_")})
globals().update({name: form.call for name, form in _FUNCTIONS.items()})


def __getattr__(name: str) -> object:
    """The names that live in a namespace are imported when first named. So are the namespaces, by `_compat`."""
    for namespace, names in _namespace._LAZY.items():
        if name in names.split():
            return globals().setdefault(name, getattr(_importlib.import_module(f"rushlight.{namespace}"), name))
    raise AttributeError(name)


_compat.install()
