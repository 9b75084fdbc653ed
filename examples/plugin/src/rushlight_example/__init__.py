"""The rushlight plugin for the device `example`."""

from rushlight.plugin import hookimpl
from rushlight_example.backend import ExampleBackend


@hookimpl
def rushlight_backend() -> type[ExampleBackend]:
    """Called once, when a program first uses the device."""
    return ExampleBackend
