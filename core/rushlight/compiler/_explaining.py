"""Says in words what became of a call's launches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._autograd.engine import compiled_call
from rushlight._base.tables import printable
from rushlight._dispatch import deferring
from rushlight._dispatch.freezing import users_line
from rushlight._dispatch.replay import Plan
from rushlight._dispatch.tape import Entry, HostStep
from rushlight.compiler._capturing import Captured


def explanation(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Of one call."""
    lines, segments, thread = list[str](), [0], threading.get_ident()

    def witness(before: Sequence[Entry], after: Sequence[Entry], reason: Plan | str) -> None:
        cause = reason if isinstance(reason, str) else f"{reason.call.kernel.name}, which cannot wait"
        cause += " in another thread" * (threading.get_ident() != thread)
        segments[0] += 1
        lines.append(f"Segment {segments[0]}: {len(before)} launches in {len(after)}, ended by {cause}")
        lines.append(f"  at {printable(users_line())}")
        lines.extend(f"    {described(each)}" for each in after)

    deferring.witnesses.append(witness)
    try:
        if isinstance(function, Captured):
            function(*arguments, **keywords)
            lines.insert(0, f"The call {function.last_call}.")
        else:
            compiled_call(function, arguments, keywords)
    finally:
        deferring.witnesses.remove(witness)
    return "\n".join(lines) or "Nothing waited."


def described(entry: Entry) -> str:
    """An entry's kernel, with what has been fused into that, and its first result."""
    if isinstance(entry.work, HostStep):
        return str(entry.work.label[0])
    call = entry.work.call
    name, result = call.kernel.name, entry.work.results[0]
    if steps := call.attributes.get("steps"):
        name += f"({', '.join(each.kernel.name for each in steps)})"
    packed = " with a packed weight" * any(each.derivation for each in entry.read())
    return f"{name} -> {result.dtype.name}{list(result.shape)}{packed}"
