"""The pluggy hook through which a plugin offers its backend."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from rushlight.plugin._backend import Backend

hookspec = pluggy.HookspecMarker("rushlight")
hookimpl = pluggy.HookimplMarker("rushlight")


@hookspec(firstresult=True)
def rushlight_backend() -> type[Backend[Any]] | None:
    """Return the class that serves the plugin's device type."""
