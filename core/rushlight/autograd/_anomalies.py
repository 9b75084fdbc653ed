"""Traces a failure in backward, or a NaN, to the line that ran the op."""

from __future__ import annotations

import functools
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rushlight._autograd.graph import Gradients, Node, observers

_PACKAGE = str(Path(__file__).parent.parent)


def _note_origin(node: Node) -> None:
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_PACKAGE)]
    node._own_hooks().origin = f"Traceback of the forward call:\n{''.join(traceback.format_list(frames))}"


def _refuse_nan(name: str, grads: Gradients, _: Gradients) -> None:
    for position, grad in enumerate(grads):
        if grad is not None and grad.isnan().any():
            raise RuntimeError(f"Function '{name}' returned nan values in its {position}th output.")


def _watch_for_nan(node: Node) -> None:
    node.register_hook(functools.partial(_refuse_nan, node.name()))


class detect_anomaly:
    """Inside this context, which is slow, ops note where they were called, and their gradients must not be NaN."""

    def __init__(self, check_nan: bool = True) -> None:
        self._observers: list[Callable[[Node], Any]] = [_note_origin, *[_watch_for_nan] * check_nan]

    def __enter__(self) -> None:
        self._outer, observers[:] = observers[:], self._observers

    def __exit__(self, *_: object) -> None:
        observers[:] = self._outer


class set_detect_anomaly(detect_anomaly):
    """Turn `detect_anomaly` on or off: from now on, or only in a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        super().__init__(check_nan)
        if not mode:
            self._observers = []
        super().__enter__()

    def __enter__(self) -> None:
        return


def is_anomaly_enabled() -> bool:
    """Whether `detect_anomaly` is on."""
    return _note_origin in observers


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """`set_detect_anomaly`, from now on."""
    set_detect_anomaly(enabled, check_nan)
