"""The initial values of the layers that sum weighted inputs."""

from __future__ import annotations

from rushlight._tensor import Tensor
from rushlight.nn import init


def draw_for_fan_in(fan_in: int, *parameters: Tensor | None) -> None:
    """Fill each parameter in turn from U(-r, r), where r² is 1 over the number of inputs that an output sums."""
    reach = fan_in**-0.5 if fan_in else 0.0
    for parameter in parameters:
        if parameter is not None:
            init.uniform_(parameter, -reach, reach)
