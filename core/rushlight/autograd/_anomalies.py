"""Traces a failure in backward, or a NaN, to the line that ran the op."""

from __future__ import annotations

import functools
import traceback
from pathlib import Path
from typing import cast

from rushlight._autograd.engine import inspectors
from rushlight._autograd.graph import Gradients, Node, observers
from rushlight._base.scopes import Scope, Undo
from rushlight._dispatch.transfer import holds_everywhere

_PACKAGE = str(Path(__file__).parent.parent)


def _note_origin(node: Node) -> None:
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_PACKAGE)]
    node._own_hooks().origin = f"Traceback of the forward call:\n{''.join(traceback.format_list(frames))}"


def _refuse_nan(node: Node, grads: Gradients) -> None:
    for position, grad in enumerate(grads):
        if grad is not None and not holds_everywhere(grad == grad):
            error = RuntimeError(f"Function '{node.name()}' returned nan values in its {position}th output.")
            if node._hooks and node._hooks.origin:
                error.add_note(node._hooks.origin)
            raise error


class detect_anomaly(Scope):
    """Inside this context, which is slow, ops note where they were called, and no gradient may be NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def _begin(self) -> Undo:
        return _switch(True, self._check_nan)


def _switch(enabled: bool, check_nan: bool) -> Undo:
    before = is_anomaly_enabled(), is_anomaly_check_nan_enabled()
    observers[:], inspectors[:] = [_note_origin] * enabled, [_refuse_nan] * (enabled and check_nan)
    return cast("Undo", functools.partial(_switch, *before))


class set_detect_anomaly(Scope):
    """Turn `detect_anomaly` on or off: from now on, or only in a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._undo = _switch(bool(mode), bool(check_nan))

    def _begin(self) -> Undo:
        return self._undo


def is_anomaly_check_nan_enabled() -> bool:
    """Whether a gradient that is NaN raises, or would if `detect_anomaly` were on."""
    return bool(inspectors) or not observers


def is_anomaly_enabled() -> bool:
    """Whether `detect_anomaly` is on."""
    return _note_origin in observers


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """`set_detect_anomaly`, from now on."""
    set_detect_anomaly(enabled, check_nan)
