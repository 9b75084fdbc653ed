"""PyTorch's tensor API, over backends that are plugins: `import rushlight as torch`.

The functions are registered by the modules of `_ops`; type checkers read them from the generated stub.
"""

import importlib as _importlib
import importlib.util as _importlib_util

from rushlight import _namespace, _ops  # noqa: F401
from rushlight._define.forms import FUNCTIONS as _FUNCTIONS

__version__ = "0.1.0"

globals().update({name: value for name, value in vars(_namespace).items() if not name.startswith("_")})
globals().update({name: form.call for name, form in _FUNCTIONS.items()})


def __getattr__(name: str) -> object:
    """Namespaces such as `linalg` and `nn` are imported when they are first named."""
    if name.isidentifier() and not name.startswith("_") and _importlib_util.find_spec(f"{__name__}.{name}"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
