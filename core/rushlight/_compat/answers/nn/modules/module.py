"""The hooks that every module runs, which libraries look at, clear and run; and how a module indents its children."""

from rushlight.nn.modules import _calling
from rushlight.nn.modules._members import _registration_hooks

_TABLES = {
    "_global_backward_hooks": _calling._global_backward_hooks,
    "_global_backward_pre_hooks": _calling._global_backward_pre_hooks,
    "_global_forward_hooks": _calling._global_forward_hooks,
    "_global_forward_hooks_always_called": _calling._global_always_called,
    "_global_forward_hooks_with_kwargs": _calling._global_with_kwargs,
    "_global_forward_pre_hooks": _calling._global_forward_pre_hooks,
    **{f"_global{store.removesuffix('s')}_registration_hooks": hooks for store, hooks in _registration_hooks.items()},
}

globals().update(_TABLES)
__all__ = ["_addindent", *_TABLES]


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)
