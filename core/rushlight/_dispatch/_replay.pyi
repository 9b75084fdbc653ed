from collections.abc import Callable
from typing import Any

from rushlight._dispatch.replay import _Unaccelerated

Replay = _Unaccelerated

def configure(
    storage: type, array: type, audience: list[Any], clock: list[int], refuse: Callable[[Any, MemoryError], object], /
) -> None: ...
