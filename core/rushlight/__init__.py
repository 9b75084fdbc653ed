"""PyTorch's tensor API, over backends that are plugins: `import rushlight as torch`.

The functions are registered by the modules of `_ops`; type checkers read them from the generated stub.
"""

import importlib as _importlib
import sys as _sys

from rushlight import _namespace, _ops, torch_version  # noqa: F401
from rushlight._base import exports as _exports
from rushlight._compat import left_out as _unsupported
from rushlight._define.forms import FUNCTIONS as _FUNCTIONS

__version__ = torch_version.TorchVersion("0.1.0")

globals().update({name: value for name, value in vars(_namespace).items() if not name.startswith("_")})
globals().update({name: form.call for name, form in _FUNCTIONS.items()})

_sys.meta_path.append(_unsupported.Finder())
_member = _exports.lazy_members(__name__, _unsupported.NAMES)


def __getattr__(name: str) -> object:
    """Namespaces such as `linalg` and `nn`, and the names that live in them, are imported when first named."""
    for namespace, names in _namespace._LAZY.items():
        if name in names.split():
            return globals().setdefault(name, getattr(_importlib.import_module(f"{__name__}.{namespace}"), name))
    return _member(name)
