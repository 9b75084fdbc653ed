from collections.abc import Callable
from typing import Any

def remembering(function: Callable[..., Any], entries: int, /) -> tuple[Callable[..., Any], Callable[[], None]]: ...
